"""Reads a manifest of format 1 as one of the current format. The files of a version are never rewritten."""

from typing import Any

from nearvote_client.labels import label_type_of

_FEATURE_KEYS = {"number": (), "date": (), "category": ("levels", "rare"), "text": ("levels",)}


def migrated(old: Any) -> Any:
    """Format 1 gave every feature the same keys, and kept the settings of the predictor at the top."""
    manifest = dict(old)
    vote = {key: manifest.pop(key) for key in ("k", "weights", "balanced")}
    if network := manifest.pop("network"):
        manifest["predictor"] = {"name": "layers", "settings": network}
    else:
        manifest["predictor"] = {"name": "vote", "settings": vote}
    manifest["projection"] = {"name": "identity", "settings": {}}
    manifest["search"] = {"name": old["search"], "settings": {}}
    manifest["label_type"] = label_type_of(old["classes"])
    manifest["features"] = [
        {key: feature[key] for key in ("kind", "name", "optional", "date_format", *_FEATURE_KEYS[feature["kind"]])}
        for feature in old["features"]
    ]
    for feature in manifest["features"]:
        if feature["kind"] == "text":
            feature["is_format_1"] = True
        elif feature["kind"] == "date":
            feature["is_linear"] = True
    manifest["decision"] = {key: manifest.pop(key) for key in ("max_novelty", "min_confidence")} | {
        "follows_calibration": False
    }
    manifest["belonging"] = None
    target = {"kind": "category" if old["classes"] else "number", "name": old["provenance"]["target"]}
    manifest["provenance"] = old["provenance"] | {"target_feature": target}
    return manifest
