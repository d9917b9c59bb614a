"""The runtime checks as a script for a node or an image with no envbuild, and its results."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from envbuild.activation.oneapi import required_oneapi
from envbuild.errors import last_lines
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.prefix import CHECK_SCRIPT, Prefix
from envbuild.report import Reporter
from envbuild.util.files import write_file
from envbuild.util.quoting import bash_word
from envbuild.verify.checks import run_checks
from envbuild.verify.checks.gpus import gpu_frameworks
from envbuild.verify.child import DEFAULT_TIME_LIMIT, PROBES
from envbuild.verify.results import Result, Status
from envbuild.verify.subject import Subject

# With this in its environment, the script prints records in place of sentences.
AS_RECORDS = {"ENVBUILD_CHECK_RECORDS": "1"}

_LIBRARY = Path(__file__).with_name("shell") / "checks.bash"
_PROBES = ("count_gpus.py", "report_rank.py", "use_libaio.c")
_RECORD = "envbuild-check\t"


def runtime_check_names(prefix: Prefix) -> list[str]:
    """The checks that `create` would run on this environment."""
    results = run_checks(prefix, Reporter(), static=False, can_run=False)
    return list(dict.fromkeys(result.check for result in results))


def write_check_script(prefix: Prefix) -> None:
    subject = Subject(prefix)
    waivers = [bash_word(field) for waiver in subject.checks.waive for field in waiver]
    calls = [call for name in runtime_check_names(prefix) for call in _calls(name, subject)]
    lines = [
        "#!/usr/bin/env bash",
        f"prefix={bash_word(prefix.record.runtime_prefix)}",
        f"time_limit={subject.checks.timeout or DEFAULT_TIME_LIMIT:d}",
        f"waivers=({' '.join(waivers)})",
        _LIBRARY.read_text(),
        *(" ".join(map(bash_word, call)) for call in (*_needs(subject), *calls)),
        "conclude\n",
    ]
    write_file(prefix.path / CHECK_SCRIPT, "\n".join(lines), 0o755)
    for name in _PROBES:
        write_file(prefix.state / "probes" / name, (PROBES / name).read_bytes())


def _needs(subject: Subject) -> Iterator[list[str]]:
    """What a node must have, for its checks to prove anything."""
    for external in subject.externals:
        yield ["need_external", external.name, external.prefix or "", external.module or ""]
    for name in required_oneapi(subject.prefix.stored_lock.stack):
        yield ["need_oneapi", name, ONEAPI_COMPONENTS[name].variable]


def _calls(check: str, subject: Subject) -> Iterator[list[str]]:
    if check == "imports":
        for module in subject.modules_to_import:
            if module not in subject.horovod_bindings:
                is_asked_for = module in subject.checks.imports
                yield ["check_import", module, Status.FAILED if is_asked_for else Status.SKIPPED]
        for framework in ("torch", "tensorflow"):
            if framework in subject.framework_modules:
                yield ["check_horovod_binding", framework]
    elif check == "commands":
        yield from (["check_command", command] for command in subject.checks.commands)
    elif check == "gpus":
        yield from (["check_gpus", module] for module in gpu_frameworks(subject))
    elif check in ("libaio", "mpi"):
        yield [f"check_{check}"]
    else:
        yield ["report", check, Status.SKIPPED, "only `envbuild verify` has this check"]


def has_started(output: str) -> bool:
    return ["start"] in _records(output)


def has_failed(output: str) -> bool:
    return has_started(output) and any(r.status == Status.FAILED for r in read_results(output))


def read_results(output: str) -> list[Result]:
    """A script that never reached its end has proven nothing, so that is a failure of its own."""
    records = _records(output)
    results = [
        Result(check, Status(status), message, remedy, path, waived=waived)
        for _, check, status, message, remedy, path, waived in (r for r in records if len(r) == 7)
    ]
    if ["end"] not in records:
        said = "\n".join(line for line in output.split("\n") if not line.startswith(_RECORD))
        message = f"the checks did not run to their end:\n{last_lines(said, 8)}"
        results.append(Result("commands", Status.FAILED, message, path=CHECK_SCRIPT))
    return results


def _records(output: str) -> list[list[str]]:
    lines = (line for line in output.split("\n") if line.startswith(_RECORD))
    return [[unquote(field) for field in line.split("\t")[1:]] for line in lines]
