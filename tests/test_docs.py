"""Runs every Python example of the docs. Those of one page run in order, and share their names.

They find the files of `suffice demo --keep`, and in the environment a coordinator of its peers.
"""

import json
import re
import shutil
import textwrap
from pathlib import Path

import pytest

from suffice.demo import tables
from tests.federation import Federation

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^ *```py(?:thon)?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's folder, with fewer rows, and a federation of its peers."""
    folder, people = tmp_path_factory.mktemp("demo"), tables.people(10_000, seed=1)
    sources = {
        peer: tables.write_table(
            {name: people[name] for name in (*tables.SHARED, *own, tables.LABEL)},
            folder / f"{peer}.csv",
        )
        for peer, own in tables.OWN.items()
    }
    tables.write_table({"case": people[tables.LABEL].argsort()} | people, folder / "applicants.csv")
    (folder / "study.json").write_text(json.dumps(tables.STUDY))
    with Federation(tmp_path_factory.mktemp("peers"), sources, lifetime_epsilon=50) as running:
        (folder / "model.json").write_text(running.train(**tables.STUDY).model_dump_json())
        yield folder, running


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, demo, tmp_path, monkeypatch):
    folder, running = demo
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "demo"))
    monkeypatch.setenv("SUFFICE_URL", str(running.client.base_url))
    monkeypatch.setenv("SUFFICE_TOKEN", running.token("admin"))
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        above = "\n" * text.count("\n", 0, example.start(1))  # so a traceback has the page's lines
        exec(compile(above + textwrap.dedent(example[1]), page, "exec"), names)
