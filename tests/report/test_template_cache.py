"""A compiled template is used only while the report's code is as it was, and a bad cache costs only a compilation."""

import pytest
from jinja2 import DictLoader, Environment

from nearvote.report import template_cache


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "__pycache__").mkdir()
    (tmp_path / "settings.py").write_text("autoescape = False")
    monkeypatch.setattr(template_cache, "_PACKAGE", tmp_path)
    return tmp_path


def rendered(autoescape):
    """Whether a template escapes is settled when it is compiled, so the page shows which compilation it came from."""
    loader, cache = DictLoader({"page": "{{ text }}"}), template_cache.TemplateCache()
    return Environment(loader=loader, bytecode_cache=cache, autoescape=autoescape).get_template("page").render(text="<")


def test_it_is_used_until_the_code_changes(package):
    assert [rendered(False), rendered(True)] == ["<", "<"]
    (package / "settings.py").write_text("autoescape = True")
    assert rendered(True) == "&lt;"


def test_a_damaged_or_missing_cache_is_passed_over(package):
    rendered(False)
    [file] = (package / "__pycache__").iterdir()
    file.write_bytes(file.read_bytes()[:30])
    assert rendered(True) == "&lt;"
    file.unlink()
    file.parent.rmdir()
    assert rendered(False) == "<"
