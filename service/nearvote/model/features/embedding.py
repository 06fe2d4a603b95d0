"""Prose by its meaning: a text is embedded, and from then on is a vector."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from nearvote.model.embedder import Embedder
from nearvote.model.features.feature import ColumnValues, TableColumn
from nearvote.model.features.vector import VectorFeature
from nearvote.model.features.vector_texts import expanded, numbers_in
from nearvote_client.vectors import COMPACT, compact_rows, compact_size


@dataclass(frozen=True, kw_only=True)
class EmbeddingFeature(VectorFeature):
    kind: Literal["embedding"] = "embedding"  # type: ignore[assignment]
    embedder: Annotated[Any, Field(exclude=True)] = field(default=None, compare=False, repr=False)
    """An `Embedder`. It is saved as shared files, so a feature that comes straight from a manifest has none."""

    expected = "a text"
    is_sent_as_text = True
    is_prose = True
    is_slow = True

    def with_embedder(self, embedder: Embedder) -> Self:
        return replace(self, embedder=embedder, length=embedder.embed(["a"]).shape[1])

    def read_column(self, column: TableColumn) -> ColumnValues:
        return self.texts_of(column)

    def prepared(self, texts: Sequence[str], threads: int | None) -> list[str | None]:
        """A compact text is an embedding already, and so is a written list of as many numbers."""
        cells = [self._compacted(text) if text.strip() and not self.is_gap_marker(text) else None for text in texts]
        raw = [place for place, cell in enumerate(cells) if cell and not self._is_embedded(cell)]
        if raw:
            vectors = compact_rows(self.embedder.embed([texts[place] for place in raw], threads))
            for place, vector in zip(raw, vectors, strict=True):
                cells[place] = vector
        return cells

    def shared_files(self) -> Mapping[str, bytes]:
        return {"embedder.onnx": self.embedder.onnx, "tokenizer.json": self.embedder.tokenizer_json}

    def with_shared_files(self, files: Mapping[str, bytes]) -> Self:
        feature = self.with_embedder(Embedder(files["embedder.onnx"], files["tokenizer.json"]))
        if feature.length != self.length:
            raise ValueError("embedder")
        return feature

    def _compacted(self, text: str) -> str:
        """A list of another length stays a text, since a message may well be `[1, 2]`."""
        with suppress(ValueError):
            if not text.startswith(COMPACT) and len(numbers := numbers_in(text.strip())) == self.length:
                return compact_rows([numbers])[0]
        return text

    def _is_embedded(self, text: str) -> bool:
        """A vector of another length counts too, so that it is refused and not taken for words."""
        if not text.startswith(COMPACT):
            return False
        if len(text) == compact_size(self.length):  # Reading decodes it, and refuses it if it is damaged.
            return True
        try:
            expanded(text)
        except ValueError:
            return False
        return True
