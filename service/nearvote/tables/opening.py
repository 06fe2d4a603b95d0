"""What the reader of every format is told about the source in hand."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nearvote.options import ReadOptions


@dataclass(frozen=True)
class Opening:
    name: str
    """What messages call the source."""
    options: ReadOptions
    expect: Sequence[str]
    """Names of columns that it should have, which are evidence of where its header is."""
    notes: list[str] = field(default_factory=list)

    def note(self, decision: str) -> None:
        """Tell the user of something that was decided for them."""
        self.notes.append(decision)

    def where(self, line: int) -> str:
        return f"{self.name}, line {line}"
