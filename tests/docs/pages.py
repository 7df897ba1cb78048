"""Finds the manual's pages, and parses them as GitHub does."""

from markdown_it import MarkdownIt

from tests.programs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), ROOT / "sdk/README.md", *(ROOT / "docs").rglob("*.md")])


def name_of(page):
    return str(page.relative_to(ROOT))


def tokens_of(text):
    return MarkdownIt("commonmark").enable("table").parse(text)
