"""Reading the value of each key in a recipe file."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from envbuild.config.channels import parse_reference
from envbuild.config.recipe import (
    CHECK_NAMES,
    ActivationSettings,
    Checks,
    Dependency,
    OneApi,
    Waiver,
)
from envbuild.config.requirements import Line, flatten
from envbuild.config.specs import tidy_spec
from envbuild.knowledge.frameworks import FRAMEWORKS
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.knowledge.opence import SOURCES
from envbuild.knowledge.platforms import parse_arch
from envbuild.util import urls
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node

# A shell refuses or reinterprets these, so they could not mean the same in every rendering.
_SHELL_VARIABLES = re.compile(
    r"_envbuild.*|_ENVBUILD.*|_|IFS|PWD|SHLVL|UID|EUID|PPID|RANDOM|SHELLOPTS|BASHOPTS"
    r"|path|status|argv|version|history|umask"
)


def read_keys(root: Node, base: Path, workspace: Path) -> dict[str, Any]:
    """The keys that a file states, as `Recipe` holds them. `extends` stays a list of nodes."""
    readers = {
        "description": _sentence,
        "end_of_life": _sentence,
        "extends": Node.items,
        "opence": lambda node: safe_name(node.word(), "release", node.place),
        "sources": _sources,
        "arch": _arches,
        "python": _pythons,
        "cuda": _cudas,
        "frameworks": _frameworks,
        "channels": lambda node: {parse_reference(x, base): x.place for x in node.items()},
        "exclude_newer": _moment,
        "dependencies": lambda node: tuple(_dependency(item) for item in node.items()),
        "pip": lambda node: tuple(
            line
            for item in node.items()
            for line in flatten(Line(item.text(), item.place), base, workspace)
        ),
        "activation": _activation,
        "checks": _checks,
    }
    fields = root.document(readers)
    return {key: read(fields[key]) for key, read in readers.items() if key in fields}


def is_settable(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.A)) and not _SHELL_VARIABLES.fullmatch(name)


def _unique(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values))


def _sentence(node: Node) -> str:
    return " ".join(node.text().split())


def _sources(node: Node) -> tuple[str, ...]:
    if not node.items():
        raise node.error("the list is empty", f"name {' or '.join(SOURCES)}, or leave the key out")
    return _unique(item.choice(SOURCES, "source") for item in node.items())


def _arches(node: Node) -> tuple[str, ...]:
    return _unique(parse_arch(item.text(), item.place) for item in node.items())


def _pythons(node: Node) -> tuple[str, ...]:
    return _unique(item.version("3.10") for item in node.items())


def _cudas(node: Node) -> tuple[str, ...]:
    versions = _unique(
        CPU if item.word() in (CPU, "cpu") else item.version("11.8, or none")
        for item in node.items()
    )
    return versions or (CPU,)


def _frameworks(node: Node) -> dict[str, str]:
    versions = {}
    for item in node.items():
        if isinstance(item.value, str):
            versions[item.choice(FRAMEWORKS, "framework")] = ""
            continue
        for key, value in item.mapping().items():
            name = Node(key, value.place, node.key).choice(FRAMEWORKS, "framework")
            versions[name] = "" if value.is_null else value.word()
            if not re.fullmatch(r"([0-9<>=!~*][\w.*,|<>=!~ +]*)?", versions[name], re.A):
                raise value.error(f"'{value.text()}' is not a version", "write it like 2.1.0")
    return versions


def _moment(node: Node) -> str:
    from datetime import datetime, timezone

    try:
        text = node.word().upper().replace("Z", "+00:00").replace("/", "-")
        moment = datetime.fromisoformat(text)
        moment = moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        raise node.error(f"'{node.text()}' is not a date", "write it like 2021-09-01") from None
    return moment.isoformat()


def _dependency(node: Node) -> Dependency:
    when: dict[str, tuple[str, ...]] = {}
    if isinstance(node.value, dict):
        if "pip" in node.value:
            raise node.error("pip packages do not go here", "list them under a top-level `pip:`")
        fields = node.fields(["spec", "when"])
        if "spec" not in fields:
            raise node.error("the entry has no 'spec'", "write {spec: mkl, when: {arch: x86_64}}")
        readers = {"arch": _arches, "python": _pythons, "cuda": _cudas}
        conditions = fields["when"].fields(readers) if "when" in fields else {}
        when = {key: readers[key](value) for key, value in conditions.items()}
        node = fields["spec"]
    urls.refuse_secrets(node.text(), node.place)
    return Dependency(tidy_spec(node.text(), node.place), node.place, when)


def _activation(node: Node) -> ActivationSettings:
    fields = node.fields(["libaio", "oneapi", "env"])
    variables = fields["env"].mapping() if "env" in fields else {}
    for name, value in variables.items():
        if not is_settable(name):
            raise value.error(
                f"'{name}' cannot be set as a variable",
                "use letters, digits and '_', and no name that a shell keeps for itself",
            )
    return ActivationSettings(
        libaio="libaio" in fields and fields["libaio"].flag(),
        oneapi=_oneapi(fields["oneapi"]) if "oneapi" in fields else None,
        env=tuple((name, value.text()) for name, value in variables.items()),
    )


def _oneapi(node: Node) -> OneApi | None:
    usual = ("compiler", "mkl", "tbb")
    if isinstance(node.value, str):
        return OneApi(usual) if node.flag() else None
    fields = node.fields(["components", "optional", "root"])
    root = fields["root"].text().strip() if "root" in fields else None
    if root and root.lower() == "conda":
        root = "conda"
    elif root and (not root.startswith(("/", "~/", "${")) or not root.isprintable()):
        raise fields["root"].error(f"'{root}' is neither an absolute path nor `conda`")
    components = fields["components"].items() if "components" in fields else []
    return OneApi(
        _unique(item.choice(ONEAPI_COMPONENTS, "component") for item in components) or usual,
        "optional" in fields and fields["optional"].flag(),
        root or None,
    )


def _checks(node: Node) -> Checks:
    fields = node.fields(["imports", "commands", "waive", "timeout"])
    lists = {key: value.items() for key, value in fields.items()}
    for module in lists.get("imports", []):
        if not all(part.isidentifier() for part in module.text().strip().split(".")):
            raise module.error(f"'{module.text()}' is not the name of a module")
    timeout = fields.get("timeout")
    if timeout and not re.fullmatch("[1-9][0-9]{0,5}", timeout.word()):
        raise timeout.error("expected a number of seconds")
    return Checks(
        tuple(module.text().strip() for module in lists.get("imports", [])),
        tuple(command.text().strip() for command in lists.get("commands", [])),
        tuple(_waiver(item) for item in lists.get("waive", [])),
        int(timeout.word()) if timeout else None,
    )


def _waiver(node: Node) -> Waiver:
    fields = node.fields(["check", "path", "reason"])
    if "check" not in fields or "reason" not in fields or not _sentence(fields["reason"]):
        raise node.error("a waiver needs a 'check' and a 'reason'")
    return Waiver(
        fields["check"].choice(CHECK_NAMES, "check"),
        fields["path"].text().strip() if "path" in fields else "*",
        _sentence(fields["reason"]),
    )
