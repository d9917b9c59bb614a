"""Puts the released workspace into a sandbox, as if the release had written it there.

The formulas here are the release's own. They must not follow changes to envbuild.
"""

import base64
import hashlib
import json
import shutil
import stat
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
ARCHIVE = HERE / "site.tar.xz"
NEUTRAL_PATH = "/srv/site"

# Each lock, to the options that it was made with.
LOCKS = {
    "every-key/gpu-nodes-py3.8-cuda10.2": {"target": "gpu-nodes"},
    "opence-1.2.2/linux-ppc64le-py3.8-cuda10.2": {"arch": "ppc64le"},
    "opence-1.2.2/linux-64-py3.8-cpu": {"arch": "x86_64", "cuda": "none"},
    "opence-1.2.2/power9-v100-py3.8-cuda10.2": {"target": "power9-v100"},
    "opence-1.4.1/linux-ppc64le-py3.9-cuda10.2": {"arch": "ppc64le", "cuda": "10.2"},
    "portable/cpu-nodes-py3.11-cpu": {"target": "cpu-nodes"},
    "tools/linux-64-py3.11-cpu": {"arch": "x86_64"},
}


def use_site(sandbox):
    """Copy in the plain files, and send every request to the sandbox's server."""
    shutil.copytree(HERE / "site", sandbox.workspace, dirs_exist_ok=True)
    sandbox.channels_file = sandbox.workspace / "channels.yaml"
    sandbox.env |= dict.fromkeys(("http_proxy", "https_proxy"), sandbox.server.url)
    # A proxy is asked for the whole URL, which the server takes as a path.
    (sandbox.served / "http:").mkdir()
    (sandbox.served / "http:/channels.invalid").symlink_to(sandbox.served)


def restore(sandbox):
    use_site(sandbox)
    subprocess.run(["tar", "-xpf", ARCHIVE, "--no-same-owner"], cwd=sandbox.workspace, check=True)
    relocate(sandbox.workspace, NEUTRAL_PATH, str(sandbox.workspace))


def relocate(site, old, new):
    for seal in site.glob("**/.envbuild/seal.json"):
        prefix = seal.parent.parent
        if not prefix.is_symlink():
            changes = _replace(prefix, {old.encode(): new.encode()})
            while changes:  # A file that lists hashes has a hash of its own.
                changes = _replace(prefix, changes)
            _restamp(seal)


def plain_files(folder):
    return [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]


def _replace(prefix, changes):
    """Returns each edited file's old hashes, to its new ones."""
    hashes = {}
    for file in plain_files(prefix):
        before = after = file.read_bytes()
        for old, new in changes.items():
            after = after.replace(old, new)
        if after != before:
            file.write_bytes(after)
            hashes |= dict(zip(_hashes(before), _hashes(after), strict=True))
    return hashes


def _hashes(data):
    """As conda-meta and envbuild write a hash, and as a wheel's RECORD does."""
    digest = hashlib.sha256(data).digest()
    in_record = base64.urlsafe_b64encode(digest).rstrip(b"=") + b",%d" % len(data)
    return digest.hex().encode(), in_record


def _restamp(seal):
    paths = seal.with_name("files").read_text().split("\0")
    files = [(seal.parent.parent / path).lstat() for path in paths]
    facts = [s.st_size * 1_000_003 + s.st_mtime_ns + (s.st_mode & stat.S_IXUSR) for s in files]
    stamp = hashlib.sha256(repr(facts).encode()).hexdigest()
    text = seal.read_text()
    seal.write_text(text.replace(json.loads(text)["stamp"], stamp))
