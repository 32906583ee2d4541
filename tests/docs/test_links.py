"""The manual has no dead ends, and its pages keep to their kind."""

import re
from pathlib import Path

import pytest

from tests.harness.parts import ROOT, call

from .pages import anchors, prose

INDEX = ROOT / "docs/README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
SOURCE_PATH = re.compile(r"`((?:docs|kfd-sys|loader|runtime|tests|tools)/[\w./-]+)`")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda it: str(it.relative_to(ROOT)))


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@each(PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), f"there is no {target}"
        assert not anchor or anchor in anchors(target), f"{target} has no heading {anchor}"


@each(PAGES)
def test_the_files_that_a_page_names_exist(page):
    assert not [path for path in SOURCE_PATH.findall(prose(page)) if not (ROOT / path).exists()]


def test_the_pages_that_the_sources_name_exist():
    named = call("git", "-C", ROOT, "grep", "-Io", r"docs/[a-z/-]*\.md", "--", ":!*.md").split()
    assert named
    assert not [line for line in named if not (ROOT / line.split(":")[1]).exists()]


def test_the_index_lists_every_page():
    assert set(MANUAL) - {target for target, _ in links(INDEX)} == {INDEX}


@each(sorted(Path(ROOT, "docs/guide").glob("*.md")))
def test_a_guide_page_cites_no_rule(page):
    contract = (ROOT / "docs/internals/hardware-contract.md").read_text()
    ids = {name.upper() for name in re.findall(r'<a id="(\w+)">', contract)}
    assert ids
    assert not ids & set(re.findall(r"\w+", prose(page)))
