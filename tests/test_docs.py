"""The manual's examples run, its quoted output is what they print, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from tests import make_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def read(page):
    return page.read_text(encoding="utf-8")


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```(console|python)", read(page))], ids=lambda page: page.stem
)
def test_the_examples_run_and_print_what_is_shown(page, demo_files, cli, tmp_path, monkeypatch):
    """In a `console` block, the lines after a command are sentences of its output."""
    monkeypatch.chdir(tmp_path)
    Path("demo").symlink_to(demo_files)
    names = {}
    for language, code in BLOCK.findall(read(page)):
        if language == "python":
            exec(code, names)
        for example in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:] if language == "console" else ():
            command, *shown = example.splitlines()
            program, *arguments = shlex.split(command)
            done = cli(*arguments)
            assert (program, done.code) == ("nimiss", 0), done.err
            for line in shown:
                assert words(line) in words(done.out)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", read(page))):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in read(PAGES[0])] == []


def test_the_reference_is_up_to_date():
    assert read(make_reference.PAGE) == make_reference.page()
