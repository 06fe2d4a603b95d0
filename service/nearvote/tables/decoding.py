"""Turns a stream of bytes into blocks of whole UTF-8 lines."""

import codecs
import math
from collections.abc import Iterator
from typing import IO

import charset_normalizer

from nearvote_client.errors import InvalidInputError

BLOCK_BYTES = 8 * 2**20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def text_blocks(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[bytes]:
    """Yield about BLOCK_BYTES at a time. Every line ends in one line feed, whatever ended it in the file."""
    rest = b""
    for chunk in _as_utf8(stream, name, encoding):
        if b"\0" in chunk:
            raise InvalidInputError(f"{name} holds NUL bytes, so it is not a table of text, or needs its --encoding")
        # A final CR may be half of a CRLF, so it waits for the next chunk.
        if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
            yield _with_line_feeds(rest + memoryview(chunk)[:end])
            rest = b""
        rest += chunk[end:]
    if rest:
        yield _with_line_feeds(rest + b"\n")


def _with_line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _as_utf8(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[bytes]:
    if encoding is not None:
        try:
            "".encode(encoding)
        except LookupError:
            raise InvalidInputError(f'--encoding "{encoding}" is not a known encoding, such as cp1251') from None
    decoder = None
    for chunk in _chunks(stream):
        # ASCII says nothing about the encoding, and is UTF-8 already.
        if decoder is None and encoding is None and chunk.isascii():
            yield chunk
            continue
        try:
            decoder = decoder or codecs.getincrementaldecoder(encoding or _encoding_of(chunk, name))()
            yield decoder.decode(chunk, final=not chunk).removeprefix("\ufeff").encode()
        except UnicodeError:
            raise _not_text(name, encoding) from None


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the stream in pieces, and then an empty one."""
    while chunk := stream.read(BLOCK_BYTES):
        # A piece that stops inside a character would be taken for another encoding.
        tail = bytearray(chunk[-2:])
        while not tail[-2:].isascii() and len(tail) < BLOCK_BYTES and (pair := stream.read(2)):
            tail += pair
        yield chunk + bytes(tail[2:])
    yield b""


def _encoding_of(data: bytes, name: str) -> str:
    # The library ranks by likeness to prose, which puts Windows-1252 above valid UTF-8 in a table of symbols.
    matches = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    if not matches:
        raise _not_text(name, None)
    return min((match.encoding for match in matches), key=ENCODINGS.index)


def _not_text(name: str, encoding: str | None) -> InvalidInputError:
    tried = encoding or "UTF-8, UTF-16 or Windows-1252"
    return InvalidInputError(f"{name} is not text in {tried}; if it is a table of text, name its --encoding")
