"""`envbuild probe`."""

import os
import re
from typing import Any, NamedTuple

from envbuild.activation.oneapi import find_oneapi_root
from envbuild.knowledge.gpus import GPU_CAPABILITIES, capability
from envbuild.operations.probe_externals import find_externals
from envbuild.report import Reporter
from envbuild.util import host
from envbuild.util.files import safe_name
from envbuild.util.nodes import quoted


class Probed(NamedTuple):
    """`target` holds the entry's keys, and `yaml` the same as a targets.yaml."""

    name: str
    target: dict[str, Any]
    yaml: str


def probe(reporter: Reporter, name: str | None) -> Probed:
    node = re.sub(r"[^A-Za-z0-9_-]", "", os.uname().nodename.partition(".")[0]).strip("-")
    name = safe_name(name or node or "node", "target")
    names = {level: known for known, level in reversed(GPU_CAPABILITIES.items())}
    gpus, found = [], dict.fromkeys(host.gpus())
    for gpu in found:
        if level := capability(gpu):
            gpus.append(names.get(level, level))
        else:
            reporter.warning(f"add the compute capability of '{gpu}' to `gpus` by hand")
    facts = {
        "arch": host.arch(),
        "cpu": host.cpu_level(),
        "glibc": host.glibc(),
        "cuda_driver": host.cuda_driver(),
        "gpus": gpus if gpus or not found else None,  # An empty list asks for CPU builds.
        "oneapi_root": find_oneapi_root(),
    }
    entry: dict[str, Any] = {
        key: value for key, value in facts.items() if isinstance(value, str | list)
    }
    lines = [f"default: {quoted(name)}", "targets:", f"  {quoted(name)}:"]
    for key, value in entry.items():
        text = quoted(value) if isinstance(value, str) else f"[{', '.join(map(quoted, value))}]"
        lines.append(f"    {key}: {text}")
    if externals := find_externals():
        entry["externals"] = externals
        lines.append("    externals:")
        for external, keys in externals.items():
            lines += [f"      {external}:", *(f"        {k}: {quoted(v)}" for k, v in keys.items())]
    return Probed(name, entry, "\n".join(lines) + "\n")
