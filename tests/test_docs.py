"""The manual builds, its examples run, and its pictures can be drawn."""

import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

from lossfit import heads
from lossfit.cli import app
from lossfit.heads import registry

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FAMILIES = ROOT / "docs" / "families"
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def run_examples(page, monkeypatch):
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)  # dataclasses look their module up
    text = page.read_text(encoding="utf-8")
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that tracebacks show the page
        exec(compile(padding + block[1], page, "exec"), vars(module))


@every_page
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(registry, "_REGISTERED", dict(registry._REGISTERED))
    run_examples(page, monkeypatch)


@every_page
def test_a_pages_links_lead_to_files(page):
    links = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]*)?\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", heads.names())
def test_a_head_has_a_page_that_checks_its_serving_formula(name, monkeypatch):
    if f"`{name}`" not in (ROOT / "docs" / "choosing.md").read_text(encoding="utf-8"):
        pytest.skip(f"{name} is not in docs/choosing.md yet")  # a new head needs no second edit
    index = (FAMILIES / "index.md").read_text(encoding="utf-8")
    (page,) = re.findall(rf"\((\S+\.md)\) \|.*`{name}`", index)
    head, predict = type(heads.get(name)), heads.Head.predict
    monkeypatch.setattr(head, "predict", lambda *args, **named: 1.01 * predict(*args, **named))
    with pytest.raises(AssertionError):
        run_examples(FAMILIES / page, monkeypatch)


def test_the_site_builds_strictly_and_needs_no_network(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    site = {path.relative_to(tmp_path).as_posix(): path for path in tmp_path.rglob("*.html")}
    site = {name: path.read_text(encoding="utf-8") for name, path in site.items()}
    for name, html in site.items():
        assert not re.findall(r'<(?:script|link|img)[^>]*="(?:https?:)?//[^"]*', html), name
        assert not re.findall(r"<mi>\\\w+", html), name  # LaTeX that was not understood
    assert "<math" in site["families/hurdles.html"]
    for command in app.registered_commands:
        assert f"lossfit {command.callback.__name__}" in site["reference/commands.html"]
    for head in registry.defaults():
        assert f"lossfit.heads.{type(head).__name__}" in site["reference/heads.html"]


def test_every_picture_is_drawn_by_the_script_and_shown(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from manual import pictures

    for name in pictures.PICTURES:
        pictures.draw(name, tmp_path)
    drawn = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert set(drawn) == set(re.findall(r"images/([\w-]+\.png)", text))
    assert set(drawn) == {path.name for path in (ROOT / "docs" / "images").iterdir()}
    assert 5_000 < min(drawn.values()) <= max(drawn.values()) < 32_000
