"""A program that watches over the build of a wheel for GPUs, as `gpu.json` beside it describes.

Before the build it says if the GPU compiler is missing. Afterwards it refuses a wheel whose kernels
were left out. It is copied into the work directory, and may run on Python 3.6 with no envbuild.
"""

import glob
import json
import os
import re
import shutil
import sys
import zipfile
from typing import Any

WORK = os.path.dirname(os.path.abspath(__file__))
TASK = "gpu.json"
BEFORE, AFTER = "before", "after"
# How its lines start in a build's log.
LACKS = "envbuild: the build finds no "
WARNS = "envbuild: warning: "

_OFF = ("", "0", "false", "no", "off")
_VENDORED = re.compile(r"(^|/)((third|3rd)[-_]?party|vendor[^/]*|extern(al)?s?|subprojects)/", re.I)


def is_wanted(switch: str) -> bool:
    """Return whether the build's variables still ask for GPU code."""
    return os.getenv(switch, "").lower() not in _OFF and os.getenv("FORCE_ONLY_CPU") != "1"


def has_compiler(toolchain: Any) -> bool:
    homes = filter(None, map(os.getenv, toolchain["homes"]))
    folders = [os.getenv("PATH", ""), *(home + "/bin" for home in homes)]
    return shutil.which(toolchain["compiler"], path=":".join(folders)) is not None


def judge_wheel(wheel: str, kernels: "list[str]", toolchain: Any) -> "tuple[str, bool]":
    """Return a kernel that a wheel with compiled code lacks, or "", and whether to refuse it.

    It is not refused for a kernel that it ships, which may be compiled at run time, or for another
    project's.
    """
    is_compiled = False
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        for name in names:
            with archive.open(name) as file:
                is_binary = file.read(4) in (b"\x7fELF", b"!<ar")
                has_mark = is_binary and toolchain["mark"].encode() in file.read()
            if has_mark or name.endswith(tuple(toolchain["objects"])):
                return "", False
            is_compiled |= is_binary
    if not is_compiled or not kernels:
        return "", False
    shipped = set(map(os.path.basename, names))
    own = [k for k in kernels if os.path.basename(k) not in shipped and not _VENDORED.search(k)]
    return (own or kernels)[0], bool(own)


def main(stage: str) -> None:
    with open(os.path.join(WORK, TASK)) as file:
        task = json.load(file)
    toolchain = task["toolchain"]
    if not is_wanted(toolchain["switch"]):
        return
    if stage == BEFORE and not has_compiler(toolchain):
        print(LACKS + toolchain["compiler"] + task["advice"], file=sys.stderr)
    for wheel in glob.glob(glob.escape(WORK) + "/wheel/*.whl") if stage == AFTER else ():
        kernel, is_refused = judge_wheel(wheel, task["kernels"], toolchain)
        found = f"{task['package']} has GPU kernels, such as {kernel}, and its wheel has no code "
        found += f"for {task['accelerator']}"
        if is_refused:
            sys.exit(f"envbuild: {found}{task['advice']}")
        if kernel:
            print(f"{WARNS}{found}; {task['if_harmless']}", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1])
