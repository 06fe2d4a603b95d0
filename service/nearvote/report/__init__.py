"""The training report: one HTML page that works offline."""

import base64
import hashlib
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from nearvote.evaluation.confusion import ANOTHER
from nearvote.evaluation.scores import figure_named
from nearvote.report import conclusions, drawing, filters
from nearvote.report.template_cache import TemplateCache
from nearvote.results import Report
from nearvote.training.plot_data import Plots

_TEMPLATES = Path(__file__).with_name("templates")


def render(report: Report, plots: Plots) -> str:
    """A section whose figures are absent is left out."""
    return _environment().get_template("page.html").render(report, report=report, plots=plots)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        bytecode_cache=TemplateCache(),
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
    environment.globals.update(
        draw=drawing,
        conclude=conclusions,
        another=ANOTHER,
        figure_named=figure_named,
        script=script,
        script_digest=digest,
    )
    return environment
