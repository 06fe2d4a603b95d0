"""The commands that look after a model directory."""

from typing import Annotated, Any

import typer

from nearvote.cli.flags import Directory, Json, Version
from nearvote.cli.summaries import score_text
from nearvote.cli.terminal import say, show_json, show_notes, show_table
from nearvote.commands.versions import describe_version, describe_versions
from nearvote.store import directory as store
from nearvote.store.manifest import read_manifest


def inspect(directory: Directory, version: Version = None, json: Json = False) -> None:
    about = describe_version(directory, version)
    if json:
        return show_json(about)
    lines = {
        "version": about["version"] + " (current)" * about["current"],
        "created": f"{about['created']} from {about['source']}",
        "predicts": f"{about['target']}: " + (", ".join(about["classes"][:30]) or "a quantity"),
        "model": f"k-NN with k = {about['k']}, {about['metric']}, {about['weights']} votes"
        if about["k"]
        else about["algorithm"],
        "search": f"{about['search']} over {about['rows']:,} rows",
        "score": _score(about),
        "report": about["report"],
    }
    show_table([], lines.items(), left=2)
    say()
    features = ([name, kind, "optional" * (name in about["optional"])] for name, kind in about["kinds"].items())
    show_table(["feature", "kind", ""], features, left=3)


def versions(directory: Directory, json: Json = False) -> None:
    listing = describe_versions(directory)
    if json:
        return show_json(listing)
    show_table(["", "version", "created", "model", "score"], map(_line, listing["versions"]), left=5)
    say()
    show_table(["promoted", "time", "user"], (list(each.values()) for each in listing["promotions"]), left=3)


def promote(
    directory: Directory,
    version: Annotated[str, typer.Argument(metavar="VERSION", help="In full, or its number such as v3.")],
    accept_order: Annotated[
        bool, typer.Option("--accept-order", help="Callers who send no names now use this version's feature order.")
    ] = False,
) -> None:
    name = store.promote(directory, version, accept_order=accept_order)
    features = read_manifest(store.find_version(directory, name)).features
    show_notes(store.order_notes(directory, tuple(feature.name for feature in features)))
    say(f"{name} is now current")


def prune(
    directory: Directory, keep: Annotated[int, typer.Option(min=0, help="Also keep the newest N others.")] = 0
) -> None:
    deleted = store.prune(directory, keep)
    say(f"Deleted {', '.join(deleted)}" if deleted else "Nothing to delete")


def _line(about: dict[str, Any]) -> list[str]:
    name = ["*" if about["current"] else "", about["version"]]
    if "damage" in about:
        return [*name, "", "", about["damage"]]
    return [*name, about["created"], about["algorithm"], _score(about)]


def _score(about: dict[str, Any]) -> str:
    name = about["cv"]["name"]
    text = f"{name} {score_text(name, about['cv']['best'])} cross-validated"
    if tested := score_text(name, about["test"].get(name.replace("-", "_"))):
        text += f", {tested} on hold-out"
    return f"{text} (inherited from {about['parent']})" if about["parent"] else text
