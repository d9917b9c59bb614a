"""Writes the fixtures with a released envbuild: `python -m tests.released.make PROGRAM`.

PROGRAM is the `envbuild` of a virtual environment that has commit b8992a6.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.released import tour
from tests.released.restore import (
    HERE,
    LOCKS,
    NEUTRAL_PATH,
    plain_files,
    relocate,
    restore,
    use_site,
)
from tests.support.channel import PLACEHOLDER, Channel, File, script, site_packages
from tests.support.opence import build_channels
from tests.support.sandbox import Sandbox

# The usual stand-in for Python names the interpreter of the machine that made it.
_SEARCH_PATH = f'PYTHONPATH="{PLACEHOLDER}/{site_packages()}${{PYTHONPATH:+:$PYTHONPATH}}"'
PYTHON = {
    "bin/python3.11": script(f'{_SEARCH_PATH} exec python3 -S "$@"'),
    "bin/python": File("python3.11", link=True),
}

# Run by the release's own Python, which is why it may read a private module.
DESCRIBE = """
import json, sys, envbuild, tour
from envbuild.cli.commands import COMMANDS, SHARED
def arguments(listed):
    kept = ("metavar", "choices", "nargs", "required")
    return [{"names": names} | {k: s[k] for k in kept if k in s} for names, s in listed]
results = tour.api_results(sys.argv[1])
print(json.dumps({
    "commands": {name: arguments(command.arguments) for name, command in COMMANDS.items()},
    "shared_options": arguments(SHARED),
    "exported": envbuild.__all__,
    "exit_codes": tour.exit_codes(),
    "signatures": tour.signatures(),
    "result_fields": tour.result_fields(results),
    "result_words": tour.result_words(results),
}))
"""


@contextmanager
def released_sandbox(program):
    with tempfile.TemporaryDirectory() as folder:
        box = Sandbox(Path(folder))
        box.command = lambda *words: [program, *Sandbox.command(box, *words)[3:]]
        box.spawns = True
        yield box
        box.server.stop()


def publish_packages(box):
    build_channels(box.served)
    Channel(box.served / "extra").add("gamma")
    alpha = {
        "bin/alpha": script(f"echo {PLACEHOLDER}"),
        "etc/conda/activate.d/alpha.sh": "export ALPHA_HOOK=ran\n",
    }
    for subdir in ("linux-64", "linux-ppc64le"):
        box.channel.add("python", "3.11.0", subdir=subdir, files=PYTHON)
        box.channel.add("alpha", "1.0", ["python"], subdir=subdir, files=alpha, extension=".conda")
    box.channel.add("libaio", "0.3.113")
    box.channel.add("beta", subdir="noarch", noarch="generic")
    (box.served / "copy-of-main").symlink_to("main")
    box.index.add("trainer", "3.0", scripts=["train = trainer:main"])
    box.index.add("tool")
    box.index.add_sdist("built", "4.0", build_requires=["tool"], on_build="import tool")


def fill_workspace(box):
    for lock, options in LOCKS.items():
        recipe = lock.partition("/")[0]
        words = [f"--{key}={value}" for key, value in options.items()]
        box.run("lock", recipe, *words, *(["--portable"] if recipe == "portable" else []))
    box.run("create", "tools")
    box.channel.add("beta", "2.0", subdir="noarch", noarch="generic")
    box.run("lock", "tools", "--update", "beta")
    box.run("create", "tools")
    box.run("create", "tools", "--prefix", "named")
    box.run("create", "portable", "--target", "cpu-nodes", "--foreign")
    box.run("mirror", tour.OLD, tour.NEW, "-o", "mirror")


def store(site, name, members):
    """Write the workspace as `name`: its locks as plain files, and `members` in an archive."""
    for folder in list(site.rglob("__pycache__")):
        shutil.rmtree(folder)
    relocate(site, str(site), NEUTRAL_PATH)
    # conda-meta names the cache, or the scratch directory, that each package was linked from.
    relocate(site, str(site.with_name("cache")), "/srv/cache")
    relocate(site, f"{tempfile.gettempdir()}/envbuild", "/srv/scratch/envbuild")
    local = f"{tempfile.gettempdir()}/".encode()
    if leaks := [file for file in plain_files(site) if local in file.read_bytes()]:
        sys.exit(f"these files name a path of this machine: {leaks}")
    for filename in ("conda-lock.yml", "stack.json"):
        for file in site.glob(f"locks/*/*/{filename}"):
            kept = HERE / name / file.relative_to(site)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, kept)
    options = ["--sort=name", "--numeric-owner", "--owner=0", "--group=0", "--hard-dereference"]
    options += ["--format=pax", "--pax-option=delete=atime,delete=ctime"]  # For exact times.
    archive = HERE / f"{name}.tar.xz"
    subprocess.run(["tar", "-cJf", archive, *options, *members], cwd=site, check=True)


def describe(program):
    with released_sandbox(program) as box:
        restore(box)
        command = [Path(program).with_name("python"), "-c", DESCRIBE, box.workspace]
        env = box.env | {"PYTHONPATH": str(HERE)}
        record = json.loads(subprocess.check_output(command, cwd=box.workspace, env=env))
    with released_sandbox(program) as box:
        restore(box)
        record["json_keys"] = tour.json_keys(box)
    (HERE / "interface.json").write_text(_one_line_each(record))


def _one_line_each(record):
    def section(value):
        if not isinstance(value, dict):
            return json.dumps(value)
        lines = (f"  {json.dumps(key)}: {json.dumps(item)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + "\n }"

    return "{\n" + ",\n".join(f' "{k}": {section(v)}' for k, v in record.items()) + "\n}\n"


def main(program):
    os.umask(0o022)
    shutil.rmtree(HERE / "site/locks", ignore_errors=True)
    with released_sandbox(program) as box:
        use_site(box)
        publish_packages(box)
        fill_workspace(box)
        store(box.workspace, "site", [".envbuild", "locks", "envs", "named", "mirror"])
    describe(program)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
