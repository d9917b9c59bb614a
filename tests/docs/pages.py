"""Reading the manual's Markdown."""

import re
import textwrap

from tests.support.tools import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = sorted([*REPOSITORY.glob("*.md"), *DOCS.rglob("*.md")])

_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.S | re.M)
_INDENTED = re.compile(r"(?<=\n\n)(?: {4}.*\n)+")


def page_name(page):
    return str(page.relative_to(REPOSITORY))


def fenced_blocks(text, language):
    return [textwrap.dedent(code) for found, code in _FENCED.findall(text) if found == language]


def code_blocks(text):
    """Every fenced or indented block but diagrams and output, which are fenced as `text`."""
    fenced = [code for language, code in _FENCED.findall(text) if language != "text"]
    return fenced + _INDENTED.findall(without_fenced_blocks(text))


def without_fenced_blocks(text):
    return _FENCED.sub("", text)
