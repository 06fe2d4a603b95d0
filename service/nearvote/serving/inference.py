"""The Open Inference Protocol (KServe v2), apart from the form that its messages take over gRPC or HTTP."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from nearvote import __version__
from nearvote.model.features.feature import Feature
from nearvote.serving.loaded_version import LoadedVersion
from nearvote.serving.tensors import pack_texts
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.protocol import names_version
from nearvote_client.results import Prediction

SERVER_METADATA: dict[str, object] = {"name": "nearvote", "version": __version__, "extensions": ["binary_tensor_data"]}


class Output(NamedTuple):
    datatype: str
    shape: list[int]
    """After the rows."""
    field: str
    """Of a `Prediction`."""

    def raw(self, prediction: Prediction) -> bytes:
        data = getattr(prediction, self.field)
        return pack_texts(data) if self.datatype == "BYTES" else data.tobytes()

    def elements(self, prediction: Prediction) -> list[Any]:
        data = getattr(prediction, self.field)
        return data if self.datatype == "BYTES" else data.ravel().tolist()


def outputs_of(loaded: LoadedVersion, wanted: Sequence[str] = ()) -> Mapping[str, Output]:
    """Those wanted, or else all."""
    return _outputs(len(loaded.model.classes), loaded.manifest.decision.conformal is not None, tuple(wanted))


@lru_cache(maxsize=64)
def _outputs(classes: int, has_bounds: bool, wanted: tuple[str, ...]) -> Mapping[str, Output]:
    if classes:
        outputs = {
            "prediction": Output("BYTES", [], "labels"),
            "probabilities": Output("FP64", [classes], "probabilities"),
        }
    else:
        outputs = {"prediction": Output("FP64", [], "values"), "spread": Output("FP64", [], "spread")}
    outputs |= {"novelty": Output("FP64", [], "novelty"), "needs_review": Output("BOOL", [], "needs_review")}
    if has_bounds and classes:
        outputs["label_set"] = Output("BOOL", [classes], "in_set")
    elif has_bounds:
        outputs |= {"lower": Output("FP64", [], "lower"), "upper": Output("FP64", [], "upper")}
    if unknown := [name for name in wanted if name not in outputs]:
        raise InvalidInputError(f"there is no output {quoted(unknown[0])}; the model has {', '.join(outputs)}")
    return {name: outputs[name] for name in wanted or outputs}


def serves(loaded: LoadedVersion, version: str) -> bool:
    return names_version(version, loaded.model.version)


def model_metadata(loaded: LoadedVersion, version: str) -> dict[str, object]:
    loaded.check(0, version=version, named=True)
    features = loaded.manifest.features
    if any(feature.is_sent_as_text or feature.length for feature in features):
        inputs = list(map(_input_for, features))
    else:
        inputs = [{"name": "input", "datatype": "FP64", "shape": [-1, len(features)]}]
    outputs = [
        {"name": name, "datatype": each.datatype, "shape": [-1, *each.shape]}
        for name, each in outputs_of(loaded).items()
    ]
    return {
        "name": loaded.name,
        "versions": [loaded.model.version],
        "platform": "nearvote",
        "inputs": inputs,
        "outputs": outputs,
    }


def _input_for(feature: Feature) -> dict[str, object]:
    if feature.is_sent_as_text:
        return {"name": feature.name, "datatype": "BYTES", "shape": [-1]}
    if feature.length:
        return {"name": feature.name, "datatype": "FP32", "shape": [-1, feature.length]}
    return {"name": feature.name, "datatype": "FP64", "shape": [-1]}
