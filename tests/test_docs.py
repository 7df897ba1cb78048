"""Every link of the manual leads somewhere, and so does every mention of a page in code, manifests and messages."""

import re
import subprocess
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote

import pytest

from tests.docs.pages import PAGES, name_of, tokens_of
from tests.programs import ROOT

# Either `docs/PAGE.md#anchor`, or a heading in quotes and then `in PAGE.md`.
MENTION = re.compile(r'(?:"([A-Z][\w ]+)" in )?(?<![\w/.-])((?:docs/[a-zA-Z][\w/-]*|CONTRIBUTING)\.md)(?:#([\w-]+))?')


def anchor_of(heading):
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def anchors(page):
    counts = Counter(
        anchor_of("".join(part.content for part in text.children))
        for opening, text in pairwise(tokens_of(page.read_text()))
        if opening.type == "heading_open"
    )
    return {f"{anchor}-{n}" if n else anchor for anchor, count in counts.items() for n in range(count)}


def links(page):
    """The file and the anchor of each link and picture that stays within the repository."""
    for block in tokens_of(page.read_text()):
        for token in (block, *(block.children or ())):
            in_html = re.findall(r'(?:href|src)="(.*?)"', token.content) if token.type.startswith("html") else []
            for url in (token.attrs.get("href"), token.attrs.get("src"), *in_html):
                if url and not re.match(r"\w+:", url):
                    path, _, anchor = unquote(url).partition("#")
                    yield (page.parent / path).resolve() if path else page, anchor


def leads_somewhere(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = [f"{target}#{anchor}" for target, anchor in links(page) if not leads_somewhere(target, anchor)]
    assert not broken, "\n".join(broken)


def test_every_page_can_be_reached_from_the_readme():
    reached = [ROOT / "README.md"]
    for page in reached:
        targets = {target / "README.md" if target.is_dir() else target for target, _ in links(page)}
        reached += targets.intersection(PAGES).difference(reached)
    assert not [name_of(page) for page in PAGES if page not in reached]


def test_mentions_of_pages_lead_somewhere():
    search = ["git", "grep", "--untracked", "-nIF", ".md", "--", ":!tests/test_docs.py"]
    lines = subprocess.run(search, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    mentions = [(line, *found) for line in lines for found in MENTION.findall(line.split(":", 2)[2])]
    assert mentions
    broken = [
        line
        for line, heading, path, anchor in mentions
        if not leads_somewhere(ROOT / path, anchor or anchor_of(heading))
    ]
    assert not broken, "\n".join(broken)
