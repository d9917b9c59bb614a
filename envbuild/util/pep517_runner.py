"""A program: `runner.py HOOK` calls one hook of the backend that `call.json` beside it describes.

It is copied into the build's work directory, and may run on Python 3.6 with no envbuild.
"""

import email.parser
import functools
import importlib
import json
import os
import re
import site
import subprocess
import sys
import zipfile
from typing import Any

WORK = os.path.dirname(os.path.abspath(__file__))
# The names of its input and its results, in the work directory.
CALL = "call.json"
EXPECTED = "expected.json"
REQUIREMENTS = "requirements.json"
WHEELS = "wheel"
METADATA = "metadata"
UNUSABLE = "unusable.txt"
# A secret of the settings comes in the variable of its name with this in front.
CARRIER = "_ENVBUILD_VALUE_"

# ${NAME}, ${NAME:-default} or ${NAME:?why}. A default may name a variable too.
REFERENCE = r"\$\{(\w+)(?::([-?])((?:\$\{[^{}]*\}|[^}])*))?\}"
# A word in a version, with its number. PEP 440 allows several spellings of most.
WORD = r"[-_.]?([a-z]+)[-_.]?(\d*)"
SPELLINGS = {"alpha": "a", "beta": "b", "c": "rc", "pre": "rc", "preview": "rc"}
SPELLINGS.update({"r": "post", "rev": "post"})
# Each Python that the build starts runs this first, and so sees the same packages.
SITE = """\
import site, sys
sys.path[:] = [p for p in sys.path if not (p + "/").startswith({hidden!r})]
for library in {libraries!r}:
    site.addsitedir(library)
"""


def read_call() -> Any:
    with open(os.path.join(WORK, CALL)) as file:
        return json.load(file)


def run_script(argv: "list[str]") -> None:
    """Become a script, which sees the variables that a hook would, and no site-packages."""
    enter_environment(read_call())
    os.execv(sys.executable, [sys.executable, "-I", "-S", *argv])


def call_hook(hook: str) -> None:
    call = read_call()
    settings = config_settings(call)
    enter_environment(call)
    backend = import_backend(call["backend"])
    if hook.startswith("get_requires"):
        lines = getattr(backend, hook)(settings) if hasattr(backend, hook) else []
        with open(os.path.join(WORK, REQUIREMENTS), "w") as file:
            json.dump([str(line) for line in lines], file)
    elif hook.startswith("build"):
        build(backend, hook, settings)
    elif hasattr(backend, hook):
        getattr(backend, hook)(directory(METADATA), settings)
    else:  # The hook for metadata is optional, and a wheel has the same.
        with zipfile.ZipFile(build(backend, "build_editable", settings)) as wheel:
            members = [name for name in wheel.namelist() if ".dist-info/" in name]
            wheel.extractall(directory(METADATA), members)


def config_settings(call: Any) -> Any:
    """Return the backend's settings, with their secrets filled in from the environment."""
    text = json.dumps(call["config_settings"])
    for name in call["secrets"]:
        value = os.environ.pop(CARRIER + name)
        text = text.replace("${" + name + "}", json.dumps(value)[1:-1])
    return json.loads(text) or None


def enter_environment(call: Any) -> None:
    """Give this process and its children the build's variables, directory and packages."""
    is_strict = not call["allows_unset"]
    os.environ.update({key: expand(key, text, is_strict) for key, text in call["env"]})
    libraries = [os.path.join(WORK, path) for path in call["libraries"]]
    code = SITE.format(hidden=tuple(path + "/" for path in call["hidden"]), libraries=libraries)
    customized = directory("site")
    with open(os.path.join(customized, "sitecustomize.py"), "w", encoding="utf-8") as file:
        file.write(code)
    for name, first in (
        ("PYTHONPATH", [customized, *libraries]),
        ("PATH", [os.path.join(WORK, call["programs"])]),
    ):
        os.environ[name] = os.pathsep.join(filter(None, [*first, os.getenv(name)]))
    os.chdir(os.path.join(WORK, call["source"]))
    stated = [path for path in os.environ["PYTHONPATH"].split(os.pathsep) if path != customized]
    sys.path[:1] = [*map(os.path.abspath, call["backend_path"]), *libraries]
    sys.path += [path for path in stated if path not in sys.path]
    exec(code, {})
    site.setquit()  # A setup.py may call exit(), which `python -S` lacks.


def expand(key: str, text: str, is_strict: bool) -> str:
    """Fill in the variables in the value of `key`. If `is_strict`, exit for one that has no value.

    Flags and lists may name themselves, as in `/dir:${CPATH}`, whether they are set or not.
    """

    def value_of(reference: Any) -> str:
        name, form, rest = reference.groups()
        value = os.getenv(name)
        if not value and form == "-":
            return expand(key, rest, is_strict)
        if is_strict and not value and (form or name != key):
            advice = rest or "write ${" + name + ":-} if it may be empty"
            sys.exit(
                f"envbuild: the build's {key} needs ${{{name}}}, which the activated environment "
                f"does not set: {advice}"
            )
        return value or ""

    if not os.getenv(key):  # An empty entry of a list would stand for the working directory.
        text = ":".join(entry for entry in text.split(":") if entry != "${" + key + "}")
    return re.sub(REFERENCE, value_of, text)


def import_backend(name: str) -> Any:
    module, _, attributes = name.partition(":")
    try:
        found = importlib.import_module(module.strip())
    except ImportError as error:
        note_unusable(str(error))
        raise
    return functools.reduce(getattr, filter(None, attributes.split(".")), found)


def build(backend: Any, hook: str, settings: Any) -> str:
    """Call a hook that builds a wheel, and return the wheel's path."""
    if not hasattr(backend, hook):
        note_unusable("it has no " + hook)
    wheels = directory(WHEELS)
    return os.path.join(wheels, str(getattr(backend, hook)(wheels, settings)))


def note_unusable(reason: str) -> None:
    with open(os.path.join(WORK, UNUSABLE), "w", encoding="utf-8") as file:
        file.write(reason)


def directory(name: str) -> str:
    """Make a directory in the work directory, and return its path."""
    path = os.path.join(WORK, name)
    os.makedirs(path, exist_ok=True)
    return path


def judge_release(wheel: str, expected: Any) -> "tuple[str, bool]":
    """Return how a built wheel differs from the locked release, or "", and whether to refuse it.

    `expected` is an `ExpectedWheel`, as a mapping.
    """
    with zipfile.ZipFile(wheel) as archive:
        found = [n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n)]
        text = archive.read(found[0]).decode(errors="replace") if found else ""
    metadata = email.parser.HeaderParser().parsestr(text)
    name, version = (str(metadata.get(key, "?")).strip() for key in ("Name", "Version"))
    said = f"the lock has {expected['name']} {expected['version']}, and its build gave"
    if re.sub(r"[-_.]+", "-", name).lower() != expected["name"]:
        return f"{said} the project {name}", True
    built, locked = version_parts(version), version_parts(expected["version"])
    if built == locked:
        return "", False
    rule = "fixes_local" if built[0] == locked[0] else "fixes_public"
    return f"{said} version {version}", expected[rule]


def version_parts(version: str) -> "tuple[str, str]":
    """Return a version's public and local parts, each spelled so that equal ones are the same.

    The environment on a node need not have `packaging`.
    """
    public, _, local = version.lower().lstrip("v").partition("+")
    public = re.sub(r"(?<=\d)-(?=\d)", "post", public)
    public = re.sub(WORD, lambda m: SPELLINGS.get(m[1], m[1]) + (m[2] or "0"), public)
    public = re.sub(r"\d+", lambda number: str(int(number[0])), public)
    public = re.sub(r"^0!|(\.0)+(?![\d.])", "", public)  # 1.0.0 is 1.
    segments = (str(int(each)) if each.isdecimal() else each for each in re.split("[-_.]", local))
    return public, ".".join(segments)


def refuse_unexpected(wheel: str) -> None:
    """Exit if the built wheel may not be installed."""
    with open(os.path.join(WORK, EXPECTED)) as file:
        expected = json.load(file)
    difference, is_refused = judge_release(wheel, expected)
    if is_refused:
        sys.exit(f"envbuild: {difference}\nhint: {expected['hint']}")
    if difference:
        print(f"envbuild: warning: {difference}", file=sys.stderr)


def install() -> None:
    """Install the built wheel with the environment's pip, for a build that has no envbuild."""
    folder = directory(WHEELS)
    wheels = [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".whl")]
    refuse_unexpected(wheels[0])
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "--no-index", "--no-deps"]
    # A later step compiles. pip's .pyc files record times, which packing an image changes.
    pip.append("--no-compile")
    subprocess.check_call([*pip, "--prefix", os.environ["CONDA_PREFIX"], wheels[0]], cwd="/")


if __name__ == "__main__":
    if sys.argv[1] == "install":
        install()
    elif sys.argv[1] == "script":
        run_script(sys.argv[2:])
    else:
        call_hook(sys.argv[1])
