"""The same lock as micromamba and pip install it, and how two installs differ."""

import os
import re
import subprocess
import zlib
from pathlib import Path

from envbuild.util.files import walk
from tests.support.tools import require

# Each installer's own records, bytecode, and the caches that a checked import leaves.
BOOKKEEPING = re.compile(
    r"conda-meta/|\.envbuild/|(de)?activate\.\w+$|__clobbers__/|var/cache/|\.messages\.txt$|.*\.pyc$"
    r"|.*\.dist-info/(INSTALLER|RECORD|REQUESTED|direct_url\.json)$"
    r"|lib/[^/]+/EXTERNALLY-MANAGED$|pip\.conf$"
)
# Each installer words an entry point's script in its own way, so only the call is compared.
ENTRY_POINT = re.compile(rb"#!.*\nfrom ([\w.]+) import (\w+)\n.*sys\.exit\([\w.]+\(\)\)\s*", re.S)


def install_with_peers(lock, prefix, env):
    def run(*command):
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=1800)
        assert done.returncode == 0, done.stdout + done.stderr

    micromamba = [require("micromamba"), "--no-rc"]
    listing = prefix.with_name("explicit.txt")
    urls = [f"{p.url}#{p.md5}" for p in lock.in_dependency_order(lock.conda.values())]
    listing.write_text("\n".join(["@EXPLICIT", *urls, ""]))
    options = ["--yes", "--no-pyc", "--override-channels", "-c", "conda-forge"]
    run(*micromamba, "create", *options, "--prefix", prefix, "--file", listing)
    activated = [*micromamba, "run", "--prefix", prefix]
    run(*activated, "true")
    if lock.pip:
        options = ["--no-deps", "--no-compile", "--no-cache-dir"]
        run(
            *activated,
            "python",
            "-m",
            "pip",
            "install",
            *options,
            *(p.url for p in lock.pip.values()),
        )


def describe(root):
    """Each file's kind and content, with the prefix's own path taken out."""
    tree = {}
    for path, entry in walk(root):
        if BOOKKEEPING.match(path) or entry.is_dir(follow_symlinks=False):
            continue
        if entry.is_symlink():
            tree[path] = "link to " + os.readlink(entry).replace(str(root), "PREFIX")
            continue
        content = Path(entry).read_bytes().replace(os.fsencode(root), b"PREFIX")
        if (
            path.startswith("bin/")
            and len(content) < 2000
            and (call := ENTRY_POINT.fullmatch(content))
        ):
            content = b":".join(call.groups())
        kind = "program" if entry.stat().st_mode & 0o100 else "file"
        tree[path] = f"{kind} of {len(content)} bytes, CRC {zlib.crc32(content):x}"
    return tree


def differences(ours, theirs, *, may_differ=()):
    """Files whose content may differ, such as what a build made, must still be on both sides."""
    ours, theirs = describe(ours), describe(theirs)
    return {
        path: (ours.get(path), theirs.get(path))
        for path in sorted(ours.keys() | theirs.keys())
        if ours.get(path) != theirs.get(path)
        and not (path in may_differ and path in ours and path in theirs)
    }
