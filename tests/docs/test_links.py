"""The manual's relative links lead to files and headings that exist."""

import re

import pytest

from tests.docs.pages import DOCS, PAGES, page_name, without_fenced_blocks


def links(page):
    """The file and the anchor of each relative link."""
    prose = re.sub(r"`[^`\n]*`", "", without_fenced_blocks(page.read_text()))
    for address in re.findall(r"\]\(([^)\s]+)\)", prose):
        if not re.match(r"[a-z]+:", address):
            path, _, anchor = address.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """The anchors that GitHub and GitLab give to the page's headings."""
    headings = re.findall(r"^#+ (.*)", without_fenced_blocks(page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    return [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_another_page_links_to_each_page():
    linked = {file for page in PAGES for file, _ in links(page) if file != page}
    assert [page_name(page) for page in DOCS.rglob("*.md") if page not in linked] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `gc` rule\n[1](#the-gc-rule) [2](a.md#gone) [`3`](b.md) [4](https://x)")
    assert broken_links(page) == [("a.md", "gone"), ("b.md", "")]
