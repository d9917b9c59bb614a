"""The catalogue's pages as HTML or Markdown. In both, every value is escaped."""

import re
from itertools import groupby

import jinja2
from markupsafe import Markup

from envbuild.catalog.pages import StackPage
from envbuild.util.text import visible

SUFFIXES = {"html": "html", "markdown": "md"}


def render_pages(pages: list[StackPage], format: str, title: str) -> dict[str, str]:
    """Each file's text, by its path in the catalogue."""
    suffix = SUFFIXES[format]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("envbuild.catalog"),
        autoescape=format == "html",
        finalize=None if format == "html" else _as_markdown_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["fenced"] = _fenced
    ordered = sorted(pages, key=lambda page: (page.stack.target.label, page.module))
    by_target = [(name, list(of)) for name, of in groupby(ordered, lambda p: p.stack.target.label)]
    stack, index = (templates.get_template(f"{name}.{suffix}") for name in ("stack", "index"))
    texts = {
        f"stacks/{page.stem}.{suffix}": stack.render(page=page, title=title) for page in ordered
    }
    texts[f"index.{suffix}"] = index.render(targets=by_target, title=title)
    return {path: visible(text) for path, text in texts.items()}


def _as_markdown_text(value: object) -> str:
    """Entities hold in every dialect, which backslashes do not, and they stop `{{ macros }}`."""
    if isinstance(value, Markup):
        return str(value)
    special = r"[&<>\\`*\[\]|#~{}$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=:!]|(?<=^\d)[.)](?= )"
    return re.sub(special, lambda found: f"&#{ord(found[0])};", " ".join(str(value).split()))


def _fenced(code: str) -> Markup:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", code)))
    return Markup(f"{fence}sh\n{code.rstrip()}\n{fence}")
