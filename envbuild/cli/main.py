"""Runs one command, and turns its result or its error into output and an exit code."""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

from envbuild.cli.console import Console
from envbuild.cli.parser import parse
from envbuild.cli.views import VIEWS
from envbuild.errors import BadInput, EnvbuildError, InstallFailed, from_os_error

_METHODS = {"list": "recipes", "import": "import_file", "run": "command"}
# The JSON key of each result that is a list.
_LIST_KEYS = {
    "lock": "locks",
    "recipes": "recipes",
    "matrix": "cells",
    "why": "chains",
    "diff": "changes",
    "verify_slurm": "nodes",
}
_SHARED = ("channels", "root", "offline")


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
        self._method = ""

    def execute(self, argv: list[str]) -> int:
        if argv[:1] == ["__complete"]:
            from envbuild.cli.completion import candidates

            print(*candidates(argv[1:]), sep="\n")
            return 0
        name, options = parse(argv)
        options.pop("json", None)
        self._console.quiet = options.pop("quiet", False)
        self._console.verbose = options.pop("verbose", False)
        if name == "completion":
            from envbuild.cli.completion import SCRIPTS

            script = SCRIPTS[options["shell"]]
            print(
                self._document({"ok": True, "script": script}) + "\n" if self._as_json else script,
                end="",
            )
            return 0
        view = "markdown" if options.pop("markdown", False) else None
        result = self._call(name, options)
        if name == "run":
            return self._run(result)
        if self._as_json:
            print(self._document({"ok": True} | self._fields(result)))
        elif not (self._console.quiet and name in ("lock", "create")):
            VIEWS[view or self._method](result)
        return 0

    def _call(self, name: str, options: dict[str, Any]) -> Any:
        from envbuild.api import Workspace

        shared = {key: options.pop(key) for key in _SHARED if key in options}
        workspace = Workspace(options.pop("directory", "."), reporter=self._console, **shared)
        self._method = _METHODS.get(name, name)
        if name in ("export", "job") and options.get("output") in ("-", "/dev/stdout"):
            del options["output"]
        if "update" in options:
            options["update"] = options["update"] or True
        if name == "verify":
            chosen: dict[str, Any] = {
                key: options.pop(key) for key in ("static", "runtime", "slurm") if key in options
            }
            if len(chosen) > 1:
                raise BadInput("give at most one of --static, --runtime and --slurm")
            if "slurm" in chosen:
                self._method, options["partition"] = "verify_slurm", chosen["slurm"]
            else:
                options |= chosen
        several = options.pop("recipes", None) or options.pop("locks", ())
        return getattr(workspace, self._method)(*several, **options)

    def _run(self, argv: list[str]) -> int:
        if not self._as_json:
            for ignored in (
                signal.SIGPIPE,
                signal.SIGXFSZ,
            ):  # Python's choice must not be inherited.
                signal.signal(ignored, signal.SIG_DFL)
            os.execvp(argv[0], argv)
        import subprocess

        done = subprocess.run(argv, stdout=subprocess.PIPE, text=True, errors="replace")
        code = done.returncode if done.returncode >= 0 else 128 - done.returncode
        print(self._document({"ok": code == 0, "exit_code": code, "stdout": done.stdout}))
        return code

    def report(self, error: EnvbuildError) -> None:
        if self._as_json:
            file, line = error.place or (None, None)
            facts = {"message": error.message, "file": file, "line": line, "hint": error.hint}
            facts |= {"details": error.details, "exit_code": error.exit_code}
            print(self._document({"ok": False, "error": facts} | self._fields(error.result)))
        elif error.result is not None:
            VIEWS[
                "verify"
                if self._method in ("create", "image") and not isinstance(error.result, list)
                else self._method
            ](error.result)
            sys.stdout.flush()
        self._console.say(f"error: {error}")
        if error.hint:
            self._console.say(f"hint: {error.hint}")
        self._console.detail(error.details)

    def _fields(self, result: object) -> dict[str, Any]:
        plain = _plain(result)
        return (
            {_LIST_KEYS.get(self._method, "results"): plain}
            if isinstance(plain, list)
            else plain or {}
        )

    def _document(self, fields: dict[str, Any]) -> str:
        return json.dumps(
            fields | {"notices": self._console.notices, "warnings": self._console.warnings},
            indent=2,
        )


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
