"""A base image made of the host's shells and a few tools: no Python, conda or registry."""

import re
import shutil
import subprocess
from pathlib import Path

_TOOLS = """sh bash basename cat chmod dirname env grep id ln ls mkdir mktemp mv readlink rm sed
    sleep timeout uname"""
# What conda's packages take from the system's C library.
_LIBRARIES = "libpthread.so.0 libdl.so.2 libutil.so.1 libm.so.6 librt.so.1 libresolv.so.2"
_POWER = (21).to_bytes(2, "little")


def make_base(root):
    for folder in ("bin", "dev", "etc", "proc", "sys", "tmp", "usr", "var/tmp"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "usr/bin").symlink_to("../bin")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    # As Debian's does.
    profile = 'PATH=/usr/bin:/bin\nfor file in /etc/profile.d/*.sh; do . "$file"; done\n'
    (root / "etc/profile").write_text(profile)
    programs = [shutil.which(name) for name in _TOOLS.split()]
    for program in programs:
        shutil.copy(program, root / "bin")
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    libraries = {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
    (libc,) = (library for library in libraries if library.name == "libc.so.6")
    for library in libraries | {libc.with_name(name) for name in _LIBRARIES.split()}:
        copy = root / library.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)
    return root


def make_power_base(root, native):
    """The shell and C library of `native`, marked as POWER's. They can be read, and not run."""
    (libc,) = native.rglob("libc.so.6")
    for source, name in ((native / "bin/sh", "usr/bin/sh"), (libc, "usr/lib64/libc-2.so")):
        data = source.read_bytes()
        (root / name).parent.mkdir(parents=True)
        (root / name).write_bytes(data[:18] + _POWER + data[20:])
        (root / name).chmod(0o755)
    (root / "etc").mkdir()
    (root / "bin").symlink_to("usr/bin")
    (root / "usr/lib64/libc.so.6").symlink_to("/usr/lib64/libc-2.so")
    return root
