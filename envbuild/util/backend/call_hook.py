"""Runs one hook of the backend that call.json describes. This Python may be as old as 3.6."""

import functools
import importlib
import json
import os
import re
import site
import subprocess
import sys
from typing import Any

WORK = os.path.dirname(os.path.abspath(__file__))
# Each Python that the build starts runs this first, and so sees the same packages.
SITE = """\
import site, sys
sys.path[:] = [p for p in sys.path if not (p + "/").startswith({hidden!r})]
for library in {libraries!r}:
    site.addsitedir(library)
"""


def expand(text: str) -> str:
    pattern = r"\$\{(\w+)(?::-((?:\$\{[^{}]*\}|[^}])*))?\}"  # A default may name a variable too.
    return re.sub(pattern, lambda m: os.getenv(m.group(1)) or expand(m.group(2) or ""), text)


def enter_environment(call: Any) -> None:
    os.environ.update({name: expand(value) for name, value in call["env"]})
    libraries = [os.path.join(WORK, path) for path in call["libraries"]]
    code = SITE.format(hidden=tuple(path + "/" for path in call["hidden"]), libraries=libraries)
    customized = os.path.join(WORK, "site")
    os.makedirs(customized, exist_ok=True)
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


def config_settings(call: Any) -> Any:
    """The values of their variables may be secrets, so they come through the environment."""
    text = json.dumps(call["config_settings"])
    for name in call["variables"]:
        value = os.environ.pop("_ENVBUILD_VALUE_" + name)
        text = text.replace("${" + name + "}", json.dumps(value)[1:-1])
    return json.loads(text) or None


def run_hook(action: str, call: Any) -> None:
    settings = config_settings(call)
    enter_environment(call)
    module, _, names = call["backend"].partition(":")
    backend = functools.reduce(
        getattr, filter(None, names.split(".")), importlib.import_module(module.strip())
    )
    if action == "requires":
        ask: Any = getattr(backend, "get_requires_for_build_wheel", lambda settings: [])
        late = [str(line) for line in ask(settings)]
        with open(os.path.join(WORK, "late-requirements.json"), "w") as file:
            json.dump(late, file)
    else:
        os.makedirs(os.path.join(WORK, "wheel"), exist_ok=True)
        backend.build_wheel(os.path.join(WORK, "wheel"), settings)


def install() -> None:
    """For a build that runs without envbuild."""
    folder = os.path.join(WORK, "wheel")
    wheels = [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".whl")]
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "--no-index", "--no-deps"]
    # A later step compiles. pip's .pyc files record times, which packing an image changes.
    pip.append("--no-compile")
    subprocess.check_call([*pip, "--prefix", os.environ["CONDA_PREFIX"], wheels[0]], cwd="/")


if __name__ == "__main__":
    if sys.argv[1] == "install":
        install()
    else:
        with open(os.path.join(WORK, "call.json")) as described:
            run_hook(sys.argv[1], json.load(described))
