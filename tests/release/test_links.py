"""Every relative link in the README and the docs leads to a file, and to a heading if it names one."""

import re
from collections import Counter

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, hyphens for spaces, and a number on each repeat."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{number}" if number else slug for slug, times in slugs.items() for number in range(times)}


def broken_links(page):
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert list(broken_links(page)) == []


@pytest.mark.parametrize("index", [ROOT / "README.md", ROOT / "docs/README.md"], ids=["readme", "manual"])
def test_the_index_leads_to_every_page(index):
    others = [page for page in PAGES[1:] if page != index]
    assert [page.name for page in others if f"({page.relative_to(index.parent)}" not in index.read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_source_paths_that_a_page_names_exist(page):
    folders = "|".join(["benchmarks", "classad", "cli", "events", "examples", "policies", "replay", "runtime", "tests"])
    paths = re.findall(rf"[` ]((?:{folders})/[\w./-]*)[`: ]", prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `why`, again\n[a](#the-why-again) [`b`](page.md#how) [c](gone.md) `[d](code)`\n")
    assert list(broken_links(page)) == ["page.md#how", "gone.md"]
