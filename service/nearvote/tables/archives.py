"""Unpacks a compressed file, or an archive of one table, and refuses one that expands beyond all reason."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from nearvote.tables.kinds import listing
from nearvote_client.errors import InvalidInputError

FREE_BYTES = 32 * 2**20
MOST_RATIO = 250
"""Data may expand to FREE_BYTES plus this many times its packed size. Ordinary tables expand less than 30 times."""

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_PAPERS = re.compile(r"(?i)^(?:read_?me|licen[cs]e|copying|notice|index$)|\.(?:md|pdf|docx?|html?|names|png|jpe?g)$")


class Counted(io.RawIOBase):
    """A stream that counts what is read from it, and shows each new total to `check`."""

    def __init__(self, stream: Any, check: Callable[[int], None] = lambda _: None) -> None:
        self._stream, self._check, self.count = stream, check, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(buffer)
        self.count += size
        self._check(self.count)
        return size


def peekable(stream: Any) -> io.BufferedReader:
    """Its `peek` gives enough to tell a format by, even from a pipe that is slow to fill."""
    return io.BufferedReader(Counted(stream))


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > FREE_BYTES + MOST_RATIO * packed:
        raise InvalidInputError(
            f"{name} expands to more than the limit of {FREE_BYTES // 2**20} MiB plus {MOST_RATIO} times its size; "
            "if it really is a table, unpack it or save it as CSV first"
        )


def decompressed(stream: IO[bytes], head: bytes, name: str) -> io.BufferedReader | None:
    """What is inside, if the stream is gzip, bzip2 or xz."""
    decompressor = next((each for magic, each in _DECOMPRESSORS.items() if re.match(magic, head)), None)
    if decompressor is None:
        return None
    packed = Counted(stream)
    return io.BufferedReader(Counted(decompressor(packed), lambda count: check_expansion(name, packed.count, count)))


def checked_zip(data: bytes, name: str) -> zipfile.ZipFile:
    """`zipfile` never gives more than an entry declares, so the declared sizes settle it."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_expansion(name, len(data), sum(entry.file_size for entry in archive.infolist()))
    if any(entry.flag_bits & 1 for entry in archive.infolist()):
        raise InvalidInputError(f"{name} is protected by a password; unpack it first")
    return archive


def table_in_zip(archive: zipfile.ZipFile, name: str) -> io.BufferedReader:
    members = [entry.filename for entry in archive.infolist() if not entry.is_dir() and _may_be_table(entry.filename)]
    if len(members) != 1:
        raise _not_one_table(name, members)
    return peekable(archive.open(members[0]))


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def table_in_tar(stream: IO[bytes], name: str) -> Iterator[io.BufferedReader]:
    """Yields the one table. A tar has no list of contents, so a second table shows only after the first is read."""
    members: list[str] = []
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            if entry.isfile() and _may_be_table(entry.name):
                members.append(entry.name)
                if entry.issparse():
                    check_expansion(name, 0, entry.size)
                if len(members) == 1:
                    yield peekable(archive.extractfile(entry))
    if len(members) != 1:
        raise _not_one_table(name, members)


def _may_be_table(member: str) -> bool:
    path = PurePosixPath(member)
    return not (any(part.startswith((".", "__MACOSX")) for part in path.parts) or _PAPERS.search(path.name))


def _not_one_table(name: str, members: list[str]) -> InvalidInputError:
    if not members:
        return InvalidInputError(f"{name} is an archive with no table in it")
    return InvalidInputError(
        f"{name} is an archive of {len(members):,} files, {listing(members)}; unpack it, and name one"
    )
