"""A base image made of the host's shells and a few tools: no Python, conda or registry."""

import re
import shutil
import subprocess
from pathlib import Path

_TOOLS = "sh bash basename cat chmod dirname env grep id ln ls mkdir mktemp readlink rm sed uname"
# What conda's Python takes from the system's C library.
_LIBRARIES = ("libpthread.so.0", "libdl.so.2", "libutil.so.1", "libm.so.6", "librt.so.1")


def make_base(root):
    for folder in ("bin", "dev", "etc", "proc", "sys", "tmp", "usr", "var/tmp"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "usr/bin").symlink_to("../bin")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    programs = [shutil.which(name) for name in _TOOLS.split()]
    for program in programs:
        shutil.copy(program, root / "bin")
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    libraries = {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
    (libc,) = (library for library in libraries if library.name == "libc.so.6")
    for library in libraries | {libc.with_name(name) for name in _LIBRARIES}:
        copy = root / library.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)
    return root
