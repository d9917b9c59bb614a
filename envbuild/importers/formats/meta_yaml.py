"""conda-build's meta.yaml: what the package needs in its host and run environments."""

import re

from envbuild.config.selector_comments import selector_of
from envbuild.errors import BadInput
from envbuild.importers.conda_spec import EVERY_ARCH
from envbuild.importers.draft import Draft, selected_arches
from envbuild.importers.formats.pyproject import missing_extra
from envbuild.importers.pip_lines import add_pip
from envbuild.importers.sample import Sample
from envbuild.model.requirements import Line
from envbuild.util import nodes
from envbuild.util.nodes import Node

_LEFT_OUT = {
    ("requirements", "build"): "it only builds the package",
    ("requirements", "run_constrained"): "it only constrains what else is installed",
    ("test", "requires"): "it only tests the package",
}


def read_meta_yaml(draft: Draft, text: str) -> None:
    """Read a conda-build recipe's requirements.

    conda-lock's own reader runs templates unconfined, and drops lines such as `[not win]`.
    """
    lines = [(line, _arches(draft, line)) for line in text.split("\n")]
    for arch in EVERY_ARCH:
        selected = "\n".join(line if arch in arches else "" for line, arches in lines)
        root = nodes.parse(_rendered(draft, selected), str(draft.file))
        outputs = _at(root, "outputs")
        names = [_at(root, "package", "name"), *(_at(output, "name") for output in outputs)]
        own = [node.text() for found in names for node in found]
        for part in (root, *outputs):
            _add_requirements(draft, part, own, arch)
    draft.name = own[0] if own else ""
    draft.channels = [node.text() for node in _at(root, "extra", "channels")] or ["conda-forge"]
    for node in _at(root, "extra", "pip-repositories"):
        add_pip(draft, Line(f"--extra-index-url {node.text()}", node.place))


def _arches(draft: Draft, line: str) -> tuple[str, ...]:
    subject = line.partition("#")[0].strip(" -")
    return selected_arches(draft, subject, selector_of(line) if subject else "")


def _add_requirements(draft: Draft, part: Node, own: list[str], arch: str) -> None:
    # An output may list what it needs to run straight under `requirements`.
    plain = [node for node in _at(part, "requirements") if isinstance(node.value, str)]
    for node in (*_at(part, "requirements", "host"), *_at(part, "requirements", "run"), *plain):
        # conda-build reads a bare version as its series.
        spec = re.sub(r"^(\S+) +(\d[\d.]*)$", r"\1 \2.*", node.text().strip())
        spec = re.sub(r"\s*[<>=!~]+$", "", spec)
        if spec.partition(" ")[0] in own:
            draft.note(spec, "dropped", "this file builds it")
        else:
            draft.add_spec(spec, node.place, (arch,))
    for path, reason in _LEFT_OUT.items():
        for node in _at(part, *path):
            draft.note(node.text(), "dropped", reason)


def _at(node: Node, *path: str) -> list[Node]:
    for key in path:
        if not isinstance(node.value, dict) or key not in node.value:
            return []
        node = node.value[key]
    return node.items()


def _rendered(draft: Draft, template: str) -> str:
    try:
        from conda_lock.src_parser.meta_yaml import UndefinedNeverFail
        from jinja2 import meta
        from jinja2.sandbox import SandboxedEnvironment
    except ImportError:
        raise missing_extra(draft) from None
    jinja = SandboxedEnvironment(undefined=UndefinedNeverFail)
    pins = dict.fromkeys(["pin_compatible", "pin_subpackage"], lambda name, *_, **__: name)
    try:
        for name in sorted(meta.find_undeclared_variables(jinja.parse(template)) - pins.keys()):
            draft.note(f"{{{{ {name} }}}}", "dropped", "only conda-build knows its value")
        return jinja.from_string(template).render(pins)
    except Exception as error:  # A template's expressions can raise anything.
        place = draft.place(getattr(error, "lineno", None))
        raise BadInput(f"cannot fill in its template: {error}", place=place) from None


def is_meta_yaml(sample: Sample) -> bool:
    return "package" in sample.keys and bool(sample.keys & {"requirements", "outputs"})
