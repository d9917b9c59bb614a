"""Running one command, and turning its outcome into output and an exit code."""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

from envbuild.cli import commands
from envbuild.cli.console import Console, text_only
from envbuild.cli.invocation import Invocation, json_fields
from envbuild.cli.parser import parse
from envbuild.errors import EnvbuildError, InstallFailed, from_os_error


class _Interrupted(EnvbuildError):
    exit_code = 130


def entry_point() -> NoReturn:
    """Run the `envbuild` program. Settings that affect the whole process are made only here."""
    gc.set_threshold(1_000_000)  # A command makes many objects and few cycles, and is soon over.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # nohup has it ignored.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115
        stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)
    code = main(sys.argv[1:])
    # Skipping the interpreter's shutdown saves time, and does not wait for abandoned downloads.
    os._exit(code)


@text_only()
def main(argv: list[str]) -> int:
    """Run one command line, and return its exit code. Every error is printed, and none raised."""
    own_words = argv[: argv.index("--")] if "--" in argv else argv
    # A line that does not parse must be answered in JSON too.
    invocation = Invocation(as_json="--json" in own_words)
    try:
        code = _run(argv, invocation)
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        return 0
    except (Exception, KeyboardInterrupt) as error:
        failure = _as_envbuild_error(error)
    with suppress(OSError):
        _print_failure(failure, invocation)
    return failure.exit_code


def _run(argv: list[str], invocation: Invocation) -> int:
    if argv[:1] == ["__complete"]:
        from envbuild.cli.commands.completion import candidates

        print(*candidates(argv[1:]), sep="\n")
        return 0
    try:
        name, options = parse(argv)
    except SystemExit:  # argparse has printed the help or the version.
        return 0
    invocation.set_options(options)
    code = commands.run(name, invocation)
    if invocation.as_json:
        _print_json({"ok": code == 0} | invocation.json_fields, invocation.console)
    return code


def _as_envbuild_error(error: BaseException) -> EnvbuildError:
    if isinstance(error, EnvbuildError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return _Interrupted("interrupted")
    if isinstance(error, OSError):
        return from_os_error(error)
    import traceback

    return InstallFailed(
        f"{type(error).__name__}: {error}",
        hint="this is a bug in envbuild: please report it, with the output of -v",
        details="".join(traceback.format_exception(error)),
    )


def _print_failure(error: EnvbuildError, invocation: Invocation) -> None:
    console = invocation.console
    if invocation.as_json:
        file, line = error.place or (None, None)
        facts = {
            "message": error.message,
            "file": file,
            "line": line,
            "hint": error.hint,
            "details": error.details,
            "exit_code": error.exit_code,
        }
        partial_result = invocation.json_fields or json_fields(error.result)
        _print_json({"ok": False, "error": facts} | partial_result, console)
    with suppress(OSError):
        sys.stdout.flush()
    console.say(f"error: {error}")
    if error.hint:
        console.say(f"hint: {error.hint}")
    console.detail(error.details)


def _print_json(fields: dict[str, Any], console: Console) -> None:
    messages = {"notices": console.notices, "warnings": console.warnings}
    print(json.dumps(fields | messages, indent=2))
