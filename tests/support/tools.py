"""Finding the real programs that tests run."""

import os
import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
# `.ci/run` installs each conda-forge tool in a prefix of its own here.
TOOLS = Path(os.environ.get("ENVBUILD_TEST_TOOLS", REPOSITORY / ".tools"))


def missing(what):
    """A user's machine may lack a system tool. CI may not."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def require(program):
    folders = [str(TOOLS / program / "bin"), os.environ["PATH"], "/usr/sbin", "/sbin"]
    return shutil.which(program, path=os.pathsep.join(folders)) or missing(program)
