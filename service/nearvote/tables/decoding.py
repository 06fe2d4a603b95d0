"""Turns a stream of bytes into blocks of whole UTF-8 lines."""

import codecs
from collections.abc import Iterator
from typing import IO

from nearvote.tables.opening import Opening
from nearvote_client.errors import InvalidInputError

BLOCK_BYTES = 8 * 2**20
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def text_blocks(stream: IO[bytes], opening: Opening) -> Iterator[bytes]:
    """Yield about BLOCK_BYTES at a time. Every line ends in one line feed, whatever ended it in the file."""
    rest = b""
    for chunk in _as_utf8(stream, opening):
        if b"\0" in chunk:
            raise InvalidInputError(
                f"{opening.name} holds NUL bytes, so it is not a table of text, or needs its --encoding"
            )
        # A final CR may be half of a CRLF, so it waits for the next chunk.
        if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
            yield _with_line_feeds(rest + memoryview(chunk)[:end])
            rest = b""
        rest += chunk[end:]
    if rest:
        yield _with_line_feeds(rest + b"\n")


def _with_line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _as_utf8(stream: IO[bytes], opening: Opening) -> Iterator[bytes]:
    encoding, decoder = opening.options.encoding, None
    try:
        while chunk := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
            if encoding is None and chunk.isascii():  # ASCII is UTF-8 already, and says nothing about the rest.
                yield chunk
                continue
            if encoding is None:
                import chardet

                encoding = (
                    chardet.detect(chunk, max_bytes=len(chunk), include_encodings=_ENCODINGS)["encoding"] or "utf-8"
                )
                if not encoding.lower().startswith("utf-8"):
                    opening.note(f"{opening.name} is read as {encoding}; --encoding changes that.")
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(chunk).removeprefix("\ufeff").encode()
        if decoder:
            decoder.decode(b"", final=True)
    except UnicodeError:
        raise InvalidInputError(
            f"{opening.name} is not text in {encoding}; if it is a table of text, name its --encoding"
        ) from None
