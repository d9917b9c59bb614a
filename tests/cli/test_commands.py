"""How commands are found, completed and written as JSON."""

import json
import subprocess
import sys
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from envbuild.cli.commands.completion import candidates
from envbuild.cli.invocation import json_fields
from envbuild.cli.parser import parse


def modules_after(*argv):
    program = (
        "import sys; from envbuild.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, *argv], text=True)
    return set(output.splitlines()[-1].split())


def test_a_command_imports_only_its_own_module():
    loaded = {name for name in modules_after("import", "--help") if ".cli.commands." in name}
    assert loaded == {"envbuild.cli.commands.starting"}


def test_the_overview_imports_only_the_command_line():
    assert not modules_after("--help") & {"envbuild.api", "envbuild.operations", "yaml", "rich"}


def test_each_argument_has_its_own_completion(tmp_path):
    def complete(*words):
        return candidates(["-C", str(tmp_path), *words])

    assert complete("why", "--arch", "x86_64", "quicks") == ["quickstart"]
    assert complete("why", "quickstart", "quicks") == []
    assert complete("diff", "quickstart", "quicks") == ["quickstart"]
    assert complete("lock", "one", "two", "quicks") == ["quickstart"]
    assert complete("import", "--port-to", "ppc") == ["ppc64le"]
    assert complete("run", "quickstart", "--", "quicks") == []


def test_a_dash_as_the_output_means_stdout():
    assert parse(["export", "demo", "--format", "explicit", "-o", "-"])[1]["output"] is None


def test_json_holds_enums_records_and_paths():
    class Status(str, Enum):
        FRESH = "fresh"

    class Row(NamedTuple):
        status: Status
        paths: dict

    fields = json_fields([Row(Status.FRESH, {Path("/a"): (Path("/b"),)})], ["rows"])
    assert json.dumps(fields) == '{"rows": [{"status": "fresh", "paths": {"/a": ["/b"]}}]}'
