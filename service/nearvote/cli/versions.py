"""The commands that look after a model directory."""

from typing import Annotated

import typer

from nearvote.cli.flags import Directory, Json, Version
from nearvote.cli.summaries import score_text
from nearvote.cli.terminal import say, show_json, show_notes, show_table
from nearvote.commands.versions import describe_version, describe_versions, promote_version, prune_versions
from nearvote.evaluation.scores import figure_named
from nearvote.results import DamagedVersion, VersionInfo
from nearvote_client.errors import first_few

_LISTED_CLASSES = 30


def inspect(directory: Directory, version: Version = None, json: Json = False) -> None:
    about = describe_version(directory, version)
    if json:
        return show_json(about)
    knn = f"k-NN with k = {about['k']}, {about['metric']}, {about['weights']} votes"
    lines = {
        "version": f"{about['version']} (current)" if about["current"] else about["version"],
        "created": f"{about['created']} from {about['source']}",
        "predicts": f"{about['target']}: " + (_some_of(about["classes"]) or "a quantity"),
        "model": knn if about["k"] else about["algorithm"],
        "search": f"{about['search']} over {about['rows']:,} rows",
        "score": _score(about),
        "report": about["report"],
    }
    show_table([], lines.items(), left=2)
    say()
    features = ([name, kind, "optional" if name in about["optional"] else ""] for name, kind in about["kinds"].items())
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
    json: Json = False,
) -> None:
    result = promote_version(directory, version, accept_order)
    show_notes(result["notes"])
    if json:
        return show_json(result)
    say(f"{result['version']} is now current")


def prune(
    directory: Directory,
    keep: Annotated[int, typer.Option(min=0, help="Also keep the newest N others.")] = 0,
    json: Json = False,
) -> None:
    result = prune_versions(directory, keep)
    if json:
        return show_json(result)
    say(f"Deleted {', '.join(result['deleted'])}" if result["deleted"] else "Nothing to delete")


def _some_of(classes: list[str]) -> str:
    return first_few(classes, _LISTED_CLASSES) + (", which --json lists" if len(classes) > _LISTED_CLASSES else "")


def _line(about: VersionInfo | DamagedVersion) -> list[str]:
    name = ["*" if about["current"] else "", about["version"]]
    if "damage" in about:
        return [*name, "", "", about["damage"]]
    return [*name, about["created"], about["algorithm"], _score(about)]


def _score(about: VersionInfo) -> str:
    name = about["cv"]["name"]
    text = f"{name} {score_text(name, about['cv']['best'])} cross-validated"
    if tested := score_text(name, figure_named(name).value_in(about["test"])):
        text += f", {tested} on hold-out"
    return f"{text} (inherited from {about['scores_inherited_from']})" if about["parent"] else text
