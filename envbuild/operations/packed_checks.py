"""Checks of a packed environment, which a second envbuild process makes inside its mount."""

import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

from envbuild.errors import EnvbuildError, InstallFailed, last_lines
from envbuild.install.manifest import Manifest
from envbuild.prefix import ENTER, IMAGE, Prefix
from envbuild.report import Reporter
from envbuild.util.credentials import without_credentials
from envbuild.util.processes import run_program
from envbuild.verify import checks
from envbuild.verify.results import Result, Status

_INSIDE = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main(sys.argv[1])"


def run_checks(prefix: Prefix, reporter: Reporter, **options: Any) -> list[Result]:
    """As `verify.checks.run_checks`, for either format."""
    if not prefix.is_packed:
        return checks.run_checks(prefix, reporter, **options)
    if (seal := Manifest(prefix)).exists and not seal.is_whole():
        message = "the image, a wrapper or an activation file was changed, lost or moved"
        remedy = "run `envbuild create` to build a clean generation"
        return [Result("files", Status.FAILED, message, remedy, IMAGE)]
    with tempfile.NamedTemporaryFile() as file, reporter.progress("Checking the image", 1):
        Path(file.name).write_bytes(pickle.dumps((prefix.path, options)))
        argv = [str(prefix.path / ENTER), sys.executable, "-c", _INSIDE, file.name, *sys.path]
        done = run_program(argv, env=without_credentials(), merge_output=True)
        if not done.succeeded:
            raise InstallFailed(
                f"cannot check the image: {last_lines(done.stdout)}", details=done.stdout
            )
        results: list[Result] = pickle.loads(Path(file.name).read_bytes())
    return results


def main(name: str) -> None:
    """The file holds the request, and then the results."""
    path, options = pickle.loads(Path(name).read_bytes())
    try:
        results = checks.run_checks(Prefix(path), Reporter(), **options)
    except EnvbuildError as error:
        sys.exit(str(error))
    Path(name).write_bytes(pickle.dumps(results))
