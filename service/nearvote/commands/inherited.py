"""The options of `train` that come from `--config` or from `--same-options`."""

import tomllib
from pathlib import Path
from typing import Any

from nearvote.store.directory import find_version, read_pointer
from nearvote.store.manifest import read_manifest
from nearvote_client.errors import InvalidInputError

_RIVALS = [{"k", "k_max"}, {"test", "test_fraction"}, {"time", "split"}]
"""Of each set, only one may be given, so a new one displaces an inherited one."""


def with_inherited(given: dict[str, Any]) -> dict[str, Any]:
    """What is given wins over the file, and the file over the current version."""
    if given.get("config"):
        given = _over(given, _read_config(Path(given["config"]).expanduser()))
    if given.get("same_options") is True and given.get("out"):
        directory = Path(given["out"]).expanduser()
        if read_pointer(directory).current or "target" not in given:  # A job's first run has nothing to repeat.
            given = _over(given, recorded_options(read_manifest(find_version(directory)).provenance.options))
    return given


def recorded_options(options: dict[str, Any]) -> dict[str, Any]:
    """Format 1 also recorded whether the version was promoted, which says nothing of the model."""
    return {name: value for name, value in options.items() if name != "promote"}


def _over(given: dict[str, Any], inherited: dict[str, Any]) -> dict[str, Any]:
    displaced = {name for rivals in _RIVALS if rivals & given.keys() for name in rivals}
    return {name: value for name, value in inherited.items() if name not in displaced} | given


def _read_config(path: Path) -> dict[str, Any]:
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InvalidInputError(f"--config {path} does not exist") from None
    except ValueError as error:
        raise InvalidInputError(f"--config {path} is not TOML in UTF-8: {error}") from None
    return {name.replace("-", "_"): value for name, value in options.items()}
