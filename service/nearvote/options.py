"""Options for reading tables and for training. The command line and the Python calls both get them from here."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


def option(default: Any, group: str, description: str, **rules: Any) -> Any:
    """Declare an option; `group` is its heading in `--help`."""
    return Field(default, description=description, json_schema_extra={"group": group}, **rules)


class ReadOptions(BaseModel):
    """Settles what a file leaves in doubt. Unset means: work it out from the file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    header: bool | None = option(None, "Reading the file", "Whether the first row names the columns.")
    separator: str | None = option(None, "Reading the file", "One character, or 'tab' or 'space'.")
    decimal: Literal[".", ","] | None = option(None, "Reading the file", "The decimal mark.")
    date_order: Literal["dmy", "mdy"] | None = option(None, "Reading the file", "How to read 03/04/2020.")
    encoding: str | None = option(None, "Reading the file", "Needed unless UTF-8, UTF-16 or Windows-1252.")
    sheet: str | None = option(None, "Reading the file", "The sheet of a workbook.")
