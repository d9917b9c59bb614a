"""The runtime checks: which of them apply, the script that runs them, and its results.

The checks themselves are in `shell/`, because bash is the one interpreter that every
place has where they must run: this host, an image, and a node that has no envbuild. What needs
Python is a file in `probes/`, which the environment's own Python runs.
"""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from envbuild.activation.capture import RunProgram, find_bash
from envbuild.activation.environment import without_stack
from envbuild.activation.oneapi import required_oneapi
from envbuild.errors import last_lines
from envbuild.knowledge.gpu_wheels import WHEEL_FRAMEWORKS
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.knowledge.system_libraries import SYSTEM_LIBRARIES
from envbuild.model.externals import external_mpi
from envbuild.prefix import CHECK_SCRIPT, FINISH_MARKS, STATE_DIRECTORY, Prefix
from envbuild.util.files import write_file
from envbuild.util.processes import run_program
from envbuild.util.text import bash_word
from envbuild.verify.named import named_packages
from envbuild.verify.probes.loadables import DROPPED
from envbuild.verify.results import (
    ON_A_NODE,
    WHERE_IT_IS,
    Result,
    Status,
    could_not_run,
    with_waiver,
)
from envbuild.verify.subject import Subject
from envbuild.verify.suppliers import external_supplier, signs_of

DEFAULT_TIME_LIMIT = 300
PROBES = Path(__file__).with_name("probes")
# With this in its environment, the script prints records in place of sentences.
AS_RECORDS = {"ENVBUILD_CHECK_RECORDS": "1"}

# Where the script looks for /sys and /dev. Tests name an imitation.
HOST_ROOT = ""

_SHELL = Path(__file__).with_name("shell")
_CHECK_FILES = ("checks.bash", "imports.bash", "gpus.bash")
_CARRIED_PROBES = f"{STATE_DIRECTORY}/probes"
_RECORD = "envbuild-check\t"

# A function of the scripts in `shell/`, and its arguments.
Call = list[str]
# The script's variables by name. A list becomes an array.
_Variables = Mapping[str, str | list[str]]


def _imports(subject: Subject) -> list[Call]:
    if "python" not in {*subject.packages, *subject.base_packages}:
        return [_without_python(subject, module) for module in subject.modules_to_import]
    calls = []
    for package in named_packages(subject):
        if package.awaits_build:
            calls.append(["add_built_package", package.name])
        elif package.loadables and not (package.is_proven and package.loadables[0].is_program):
            add = "add_proven_package" if package.is_proven else "add_package"
            extras = " ".join(package.unmet_extras)
            calls.append([add, package.name, extras, *map(str, package.loadables)])
    for binding, pattern in subject.possible_horovod_bindings.items():
        if binding not in subject.modules_to_import:
            calls.append(["add_horovod_binding", binding, pattern])
    is_all_proven = all(call[0] == "add_proven_package" for call in calls)
    return [] if is_all_proven else [*calls, ["check_imports"]]


def _without_python(subject: Subject, module: str) -> Call:
    status = Status.FAILED if module in subject.checks.imports else Status.SKIPPED
    message = f"import {module}: the environment has no Python"
    return ["report", "imports", status, message, "add python to the recipe", module]


def _commands(subject: Subject) -> list[Call]:
    return [["check_command", command] for command in subject.checks.commands]


def _libaio(subject: Subject) -> list[Call]:
    if "libaio" not in subject.packages:
        return []
    skip = ["report", "libaio", Status.SKIPPED]
    if subject.lock is None:
        return [[*skip, "envbuild did not make this environment's activation"]]
    if not any("libaio.so" in path for path in subject.packages["libaio"].get("files", ())):
        return [[*skip, "the libaio package holds no shared library"]]
    return [["check_libaio"]]


def _gpus(subject: Subject) -> list[Call]:
    if not subject.accelerator.is_gpu:
        return []
    frameworks = [each for each in WHEEL_FRAMEWORKS if each.module in subject.framework_modules]
    modules = [f"{e.module}?" if subject.may_be_for_cpus(e) else e.module for e in frameworks]
    return [["check_gpus", *sorted(modules)]] if modules else []


def _mpi(subject: Subject) -> list[Call]:
    if not subject.has_mpi:
        return []
    if external := external_mpi(subject.externals):
        index, kind = subject.externals.index(external), external.mpi_implementation or ""
        folders = external_supplier(external, subject).directories
        return [["check_external_mpi", str(index), external.name, kind, *folders]]
    prefix = subject.record.runtime_prefix
    if "mpi" in subject.record.oneapi:
        return [["check_own_mpi", subject.record.oneapi["mpi"], prefix]]
    if subject.lock and "mpi" in required_oneapi(subject.lock.stack):
        return [["check_oneapi_mpi", ONEAPI_COMPONENTS["mpi"].variable]]
    return [["check_own_mpi", prefix]]


def _jit(subject: Subject) -> list[Call]:
    return [["check_jit"]] if {"torch", "deepspeed"} & {*subject.modules_to_import} else []


# In the order in which they run. Each returns its calls, and none where it does not apply.
RUNTIME_CHECKS: dict[str, Callable[[Subject], list[Call]]] = {
    "imports": _imports,
    "commands": _commands,
    "libaio": _libaio,
    "gpus": _gpus,
    "mpi": _mpi,
    "jit": _jit,
}


def applicable_checks(subject: Subject) -> dict[str, list[Call]]:
    """Return the runtime checks that apply to an environment, each with its calls."""
    # The base of a new layer has passed the others.
    names = ["imports"] if subject.is_new_layer else RUNTIME_CHECKS
    return {name: calls for name in names if (calls := RUNTIME_CHECKS[name](subject))}


def runtime_check_names(prefix: Prefix) -> list[str]:
    """Return the names of the runtime checks that apply to an environment."""
    return list(applicable_checks(Subject(prefix)))


class HostRunner:
    """Runs an environment's runtime checks on this host, each of them once.

    `run` starts their script.
    """

    def __init__(self, subject: Subject, run: RunProgram = run_program) -> None:
        self._subject, self._run = subject, run
        self._results: dict[str, list[Result]] = {}
        self._loaded: dict[str, set[str]] = {}

    def run(self, check: str) -> list[Result]:
        """Return a check's results, with the recipe's waivers applied."""
        if check not in self._results:
            self._results[check] = self._run_script(check)
        return self._results[check]

    def memory_maps(self) -> dict[str, set[str]]:
        """Return the real paths of the files in memory after each checked import that succeeded."""
        self.run("imports")
        return self._loaded

    def _run_script(self, check: str) -> list[Result]:
        subject, env = self._subject, without_stack() | AS_RECORDS
        if not (bash := find_bash()):
            skip = could_not_run(check, "this host has no bash", ON_A_NODE)
            return [with_waiver(skip, subject.checks.waive)]
        with tempfile.TemporaryDirectory(prefix="envbuild-") as scratch:
            script, loaded_files = Path(scratch, "check.sh"), Path(scratch, "loaded")
            loaded_files.mkdir()
            variables = _variables(subject) | {
                "probes": str(PROBES),
                "on_a_node": ON_A_NODE,
                "spare_python": sys.executable,
                "loaded_files": str(loaded_files),
                "is_carried": "",
                "meant_gpus": " ".join(subject.target.gpus or ()) if subject.is_new else "",
            }
            script.write_bytes(_script(variables, RUNTIME_CHECKS[check](subject)))
            done = self._run([bash, str(script)], env=env, merge_output=True, own_session=True)
            for memory_map in loaded_files.iterdir():
                paths = re.findall(r" (/.*)", os.fsdecode(memory_map.read_bytes()))
                self._loaded[memory_map.name.replace(":", "/")] = set(paths)
        return read_results(done.stdout)


def write_check_script(prefix: Prefix) -> None:
    """Put the script and its probes into an environment, which then carries its own checks."""
    subject = Subject(prefix)
    calls = [["require_activation"], ["require_externals"]]
    for name in required_oneapi(prefix.stored_lock.stack):
        calls.append(["require_oneapi", name, ONEAPI_COMPONENTS[name].variable])
    for calls_of_check in applicable_checks(subject).values():
        calls += calls_of_check
    write_file(prefix.path / CHECK_SCRIPT, _script(_variables(subject), calls), 0o755)
    for probe in PROBES.glob("*.*"):
        write_file(prefix.path / _CARRIED_PROBES / probe.name, probe.read_bytes())


def _variables(subject: Subject) -> dict[str, str | list[str]]:
    """Return the settings of a carried script. They hold nothing of this host."""
    prefix, accelerator = subject.record.runtime_prefix, subject.accelerator
    waivers, externals = subject.checks.waive, subject.externals
    suppliers = [external_supplier(external, subject) for external in externals]
    return {
        "prefix": prefix,
        "made_by_envbuild": "1" if subject.lock else "",
        "site_packages": [subject.runtime_path(folder) for folder in subject.all_site_packages],
        "horovod_bindings": list(subject.possible_horovod_bindings),
        "horovod_patterns": list(subject.possible_horovod_bindings.values()),
        "time_limit": f"{subject.checks.timeout or DEFAULT_TIME_LIMIT:d}",
        "waiver_checks": [waiver.check for waiver in waivers],
        "waiver_paths": [waiver.path for waiver in waivers],
        "waiver_reasons": [waiver.reason for waiver in waivers],
        "external_prefixes": [external.prefix or "" for external in externals],
        "external_modules": [external.module or "" for external in externals],
        "external_signs": [" ".join(signs_of(external, subject)) for external in externals],
        "external_labels": [supplier.label for supplier in suppliers],
        "external_roots": [supplier.root or "" for supplier in suppliers],
        "external_libraries": [" ".join(supplier.libraries) for supplier in suppliers],
        "finished_mark": f"{prefix}/{STATE_DIRECTORY}/{FINISH_MARKS[1]}",
        "how_to_finish": subject.how_to_finish or "",
        "how_to_restore": subject.how_to_restore,
        "where_it_is": WHERE_IT_IS,
        "dropped_modules": list(DROPPED),
        "dropped_remedies": list(DROPPED.values()),
        "display_libraries": SYSTEM_LIBRARIES["X11 and OpenGL"].split(),
        "gpu_kind": accelerator.key if accelerator.is_gpu else "",
        "gpu_title": str(accelerator),
        "gpu_major": str(accelerator.major or 0),
        "host_root": HOST_ROOT,
        # `HostRunner` replaces the rest.
        "probes": f"{prefix}/{_CARRIED_PROBES}",
        "on_a_node": "run these checks on a compute node, with its GPUs (--nv or --rocm)",
        "spare_python": "",  # Runs MPI's ranks where the environment has no Python.
        "loaded_files": "",  # A directory, which gets the memory map of each import.
        "is_carried": "1",
        "meant_gpus": "",  # The target's, where the host may be one that only builds for it.
    }


def _script(variables: _Variables, calls: Sequence[Call]) -> bytes:
    lines = ["#!/usr/bin/env bash", (_SHELL / "runner.bash").read_text()]
    for name, value in variables.items():
        text = f"({_words(value)})" if isinstance(value, list) else bash_word(value)
        lines.append(f"{name}={text}")
    lines += ["", *((_SHELL / name).read_text() for name in _CHECK_FILES)]
    lines += ['begin "$@"', *map(_words, calls), "conclude", ""]
    return os.fsencode("\n".join(lines))


def _words(texts: Sequence[str]) -> str:
    return " ".join(map(bash_word, texts))


def read_results(output: str) -> list[Result]:
    """Return the results in a script's output, also that of an earlier release's script.

    A script that never reached its end has proven nothing, so that is a failure of its own.
    """
    records, results = _records(output), []
    for record in records:
        match record:
            case ["result", check, status, message, remedy, path, waived]:
                results.append(Result(check, Status(status), message, remedy, path, waived=waived))
            # A record of its own, since earlier releases pass over a result with another field.
            case ["unproven"] if results:
                results[-1] = results[-1]._replace(unproven=True)
    if ["end"] not in records:
        said = "\n".join(line for line in output.split("\n") if not line.startswith(_RECORD))
        message = f"the checks did not run to their end:\n{last_lines(said, 8)}"
        results.append(Result("commands", Status.FAILED, message, path=CHECK_SCRIPT))
    return results


def has_started(output: str) -> bool:
    """Return whether a script began to run. If not, whatever should have started it failed."""
    return ["start"] in _records(output)


def has_failed(output: str) -> bool:
    """Return whether a script ran, and a check of it failed."""
    return has_started(output) and any(r.status == Status.FAILED for r in read_results(output))


def _records(output: str) -> list[list[str]]:
    records = []
    for line in output.split("\n"):
        if line.startswith(_RECORD):
            records.append([unquote(field) for field in line.split("\t")[1:]])
    return records
