"""Runs one command, and turns its result or its error into output and an exit code."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from envbuild.cli import commands
from envbuild.cli.command import PartialResult, Request
from envbuild.cli.console import Console, text_only
from envbuild.cli.json_output import fields_of, print_document
from envbuild.cli.parser import parse
from envbuild.errors import EnvbuildError, InstallFailed, from_os_error


class _Interrupted(EnvbuildError):
    exit_code = 130


def entry_point() -> NoReturn:
    gc.set_threshold(100_000)  # A command makes many objects and few cycles, and is soon over.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115
        stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)
    code = main(sys.argv[1:])
    # Skipping the interpreter's shutdown saves time, and does not wait for abandoned downloads.
    os._exit(code)


@text_only()
def main(argv: list[str]) -> int:
    own = argv[: argv.index("--")] if "--" in argv else argv
    run = _Run(as_json="--json" in own)
    try:
        try:
            code = run.execute(argv)
        except SystemExit:  # argparse has printed the help or the version.
            code = 0
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        return 0
    except KeyboardInterrupt:
        failure: EnvbuildError = _Interrupted("interrupted")
    except EnvbuildError as error:
        failure = error
    except OSError as error:
        failure = from_os_error(error)
    except Exception as error:
        import traceback

        hint = "this is a bug in envbuild: please report it, with the output of -v"
        failure = InstallFailed(
            f"{type(error).__name__}: {error}", hint=hint, details=traceback.format_exc()
        )
    with suppress(OSError):
        run.report(failure)
        sys.stdout.flush()
    return failure.exit_code


class _Run:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._console = Console()
        self._key = "results"
        self._partial_results: Sequence[PartialResult[Any]] = ()

    def execute(self, argv: list[str]) -> int:
        if argv[:1] == ["__complete"]:
            from envbuild.cli.completion import candidates

            print(*candidates(argv[1:]), sep="\n")
            return 0
        name, options = parse(argv)
        command, request = commands.load(name), Request(options, self._console)
        self._console.quiet, self._console.verbose = request.quiet, request.verbose
        action = command.action_for(request)
        self._key, self._partial_results = action.key, command.partial_results
        result = action.call(request)
        code = action.exit_code(result) if action.exit_code else 0
        if self._as_json:
            print_document({"ok": code == 0} | fields_of(result, [action.key]), self._console)
        elif not (request.quiet and command.quiet_hides_result):
            action.view(result)
        return code

    def report(self, error: EnvbuildError) -> None:
        partial = self._partial_result_for(error.result)
        if self._as_json:
            file, line = error.place or (None, None)
            facts = {"message": error.message, "file": file, "line": line, "hint": error.hint}
            facts |= {"details": error.details, "exit_code": error.exit_code}
            fields = fields_of(
                error.result, partial.keys if partial and partial.keys else [self._key]
            )
            print_document({"ok": False, "error": facts} | fields, self._console)
        elif partial:
            partial.view(error.result)
            sys.stdout.flush()
        self._console.say(f"error: {error}")
        if error.hint:
            self._console.say(f"hint: {error.hint}")
        self._console.detail(error.details)

    def _partial_result_for(self, result: object) -> PartialResult[Any] | None:
        if result is None:
            return None
        return next((each for each in self._partial_results if each.matches(result)), None)
