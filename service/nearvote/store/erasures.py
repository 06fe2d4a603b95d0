"""The rows that were erased from a model directory, remembered without their identifiers."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from nearvote.model.arrays import Bools, Digests, Ints
from nearvote.model.features.levels import identifier_keys
from nearvote.model.origins import Origins
from nearvote.model.saved import Record
from nearvote.store.files import replace_file
from nearvote.store.manifest import DamagedModelError, Manifest
from nearvote_client.names import fold

ERASURES = "erasures.json"
_ORIGINS_IN_FORMAT_1 = ("origins.rows", "origins.id_bytes", "origins.id_starts")


class Erasure(Record):
    column: str = ""
    """The identifier column, if the model had one."""
    key: int = 0
    """The digest of the row's identifier."""
    table: str = ""
    """The SHA-256 of the training table, if the row's number in it is known."""
    row: int = -1


class Erasures(Record):
    format: int = 1
    entries: tuple[Erasure, ...] = ()

    @property
    def columns(self) -> set[str]:
        return {entry.column for entry in self.entries if entry.column}

    def covers(self, keys: Mapping[str, Digests], table: str, numbers: Ints) -> Bools:
        """Which of some rows were erased. `keys` holds the digests of their identifiers, by column.

        An identifier settles it. Without one, a row is known by its number in the very same table.
        """
        by_column = {fold(column): digests for column, digests in keys.items()}
        numbered = [each.row for each in self.entries if each.table == table and fold(each.column) not in by_column]
        erased = np.isin(numbers, numbered)
        for column, digests in by_column.items():
            erased |= np.isin(
                digests, np.array([each.key for each in self.entries if fold(each.column) == column], np.uint64)
            )
        return erased

    def held_by(self, folder: Path, manifest: Manifest) -> bool:
        """Whether a version learnt from an erased row."""
        if not self.entries:
            return False

        def load(name: str) -> np.ndarray:
            return np.load(folder / f"{name}.npy", mmap_mode="r")

        provenance = manifest.provenance
        if manifest.belonging is not None:
            columns: Iterable[str] = manifest.belonging["identifiers"]  # type: ignore[assignment]
            keys, numbers = dict(zip(columns, load("seen.keys").T, strict=True)), load("seen.rows")
        elif manifest.k is None:
            return True  # A challenger of format 1 does not say which rows it learnt from.
        else:
            origins = Origins.from_arrays({name: load(name) for name in _ORIGINS_IN_FORMAT_1})
            ids, numbers = origins.ids(), origins.rows
            keys = {provenance.id_column: identifier_keys(ids)} if provenance.id_column else {}
        return bool(self.covers(keys, provenance.source_sha256, numbers).any())

    def changed(self, erased: Iterable[Erasure], column: str, added: Digests) -> "Erasures":
        """With more erasures, and then without those of the identifiers that were `added` again."""
        lifted = set(added.tolist())
        entries = dict.fromkeys([*self.entries, *erased])
        return Erasures(
            entries=tuple(each for each in entries if not (fold(each.column) == fold(column) and each.key in lifted))
        )


def read_erasures(directory: Path) -> Erasures:
    try:
        return Erasures.model_validate_json((directory / ERASURES).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return Erasures()
    except ValidationError:
        raise DamagedModelError(
            f"{directory / ERASURES} is damaged or from a later release; restore it, or erased rows could come back"
        ) from None


def write_erasures(directory: Path, erasures: Erasures) -> None:
    """Call it while `writing`."""
    replace_file(directory, ERASURES, erasures.model_dump_json().encode())
