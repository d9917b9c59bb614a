"""conda's environment.yml, with the additions that conda-lock and micromamba make to it."""

import re

from envbuild.config.selector_comments import selector_of
from envbuild.errors import nearest
from envbuild.importers.conda_spec import EVERY_ARCH
from envbuild.importers.draft import Draft, add_variable, selected_arches
from envbuild.importers.pip_lines import add_pip
from envbuild.model.requirements import Line
from envbuild.util import nodes
from envbuild.util.nodes import Node

_KEYS = ("name", "channels", "dependencies", "variables", "platforms", "pip-repositories", "prefix")


def read_environment(draft: Draft, text: str) -> None:
    _Reader(draft, text).read()


class _Reader:
    def __init__(self, draft: Draft, text: str) -> None:
        self._draft = draft
        self._lines = text.split("\n")
        stated = nodes.parse(text, str(draft.file)).mapping()
        self._top = {key: node for key, node in stated.items() if not node.is_null}

    def read(self) -> None:
        draft, top = self._draft, self._top
        for key in top:
            if key not in _KEYS:
                match = nearest(key, _KEYS)
                advice = f"; did you mean '{match}'?" if match else ""
                draft.note(key, "dropped", f"conda does not read this key{advice}")
        draft.name = top["name"].text() if "name" in top else ""
        if "prefix" in top:
            draft.note("prefix", "dropped", "`envbuild create` chooses where to install")
        draft.set_platforms([node.word() for node in self._listed("platforms")])
        for node in self._listed("channels"):
            if self._is_needed(node, node.text()):
                draft.channels.append(node.text())
        for node in self._listed("pip-repositories"):
            add_pip(draft, Line(f"--extra-index-url {node.text().strip()}", node.place))
        for node in self._listed("dependencies"):
            self._dependency(node, EVERY_ARCH)
        for name, node in top["variables"].mapping().items() if "variables" in top else ():
            if not node.says_null and self._is_needed(node, name):
                add_variable(draft, name, node.text())

    def _listed(self, key: str) -> list[Node]:
        return self._top[key].items() if key in self._top else []

    def _arches(
        self, node: Node, subject: str, within: tuple[str, ...] = EVERY_ARCH
    ) -> tuple[str, ...]:
        line = "".join(self._lines[(node.place.line or 1) - 1 :][:1])
        selected = selected_arches(self._draft, subject, selector_of(line))
        return tuple(arch for arch in within if arch in selected)

    def _is_needed(self, node: Node, subject: str) -> bool:
        """Return whether to keep an entry that a recipe cannot limit to some architectures."""
        arches = self._arches(node, subject)
        if arches and not set(self._draft.arch or EVERY_ARCH) <= set(arches):
            detail = f"it applies everywhere now, and was for {', '.join(arches)} only"
            self._draft.note(subject, "changed", detail)
        return bool(arches)

    def _dependency(self, node: Node, within: tuple[str, ...]) -> None:
        if isinstance(node.value, str):
            if arches := self._arches(node, node.text(), within):
                self._draft.add_spec(node.text(), node.place, arches)
            return
        for key, value in node.mapping().items():
            if key.lower() == "pip":
                self._pip_section(value, self._arches(value, "pip:", within))
            elif selector := re.fullmatch(r"sel\((.+)\)", key):
                subject = value.value if isinstance(value.value, str) else key
                arches = selected_arches(self._draft, subject, selector[1])
                for item in value.items():
                    self._dependency(item, arches)
            else:
                raise value.error(
                    "expected a conda spec or a `pip:` section", "write a spec like numpy=1.19"
                )

    def _pip_section(self, section: Node, within: tuple[str, ...]) -> None:
        if section.is_null:
            self._draft.note("pip:", "note", "the section is empty; indent its lines beneath it")
        for node in section.items():
            if not isinstance(node.value, str):
                self._draft.note(f"pip: line {node.place.line}", "dropped", "it is not a pip line")
            elif arches := self._arches(node, node.text(), within):
                for text in node.text().split("\n"):
                    add_pip(self._draft, Line(text, node.place), arches)
