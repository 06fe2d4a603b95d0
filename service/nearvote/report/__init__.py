"""The training report: one HTML page that works offline."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from nearvote.report import filters, plots

_TEMPLATES = Path(__file__).with_name("templates")


def render(figures: dict[str, Any]) -> str:
    """`figures` is the content of report.json. A section whose figures are absent is left out."""
    return _environment().get_template("page.html").render(figures)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters.FILTERS)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = (_TEMPLATES / "slider.js").read_text(encoding="utf-8")
    # The page's Content-Security-Policy names this digest, so no other script can run in it.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(draw=plots, script=script, script_digest=digest)
    return environment
