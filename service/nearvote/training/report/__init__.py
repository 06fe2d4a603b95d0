"""The training report: one HTML page that works offline."""

from typing import Any


def render(figures: dict[str, Any]) -> str:
    return ""
