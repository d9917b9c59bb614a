"""A draft as the text of a recipe."""

import json

from envbuild.importers.conda_spec import EVERY_ARCH, Spec
from envbuild.importers.draft import Draft
from envbuild.util.nodes import quoted


def render(draft: Draft) -> str:
    lines = [f'opence: "{draft.opence}"'] if draft.opence else []
    lines += [f"arch: {_inline(draft.arch)}"] if draft.arch else []
    for key, versions in (("python", draft.python), ("cuda", draft.cuda)):
        lines += [f"{key}: {_inline([json.dumps(v) for v in versions])}"] if versions else []
    lines += [f"frameworks: [{', '.join(draft.frameworks)}]"] if draft.opence else []
    lines += _block("channels", [quoted(channel) for channel in draft.channels])
    lines += _block("dependencies", [_dependency(spec) for spec in draft.specs])
    lines += _block("pip", [quoted(line) for line in draft.pip])
    if draft.env:
        lines += ["activation:", "  env:"]
        lines += [f"    {quoted(name)}: {quoted(value)}" for name, value in draft.env.items()]
    return "\n".join(lines) + "\n"


def _inline(values: list[str]) -> str:
    return values[0] if len(values) == 1 else f"[{', '.join(values)}]"


def _block(key: str, entries: list[str]) -> list[str]:
    return [f"{key}:", *(f"  - {entry}" for entry in entries)] if entries else []


def _dependency(spec: Spec) -> str:
    if spec.arches == EVERY_ARCH:
        return quoted(spec.text)
    return f"{{spec: {json.dumps(spec.text)}, when: {{arch: {_inline(list(spec.arches))}}}}}"
