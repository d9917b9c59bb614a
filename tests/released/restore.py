"""Puts a released workspace into a sandbox, as if the release had written it there.

The formulas here are the releases' own. They must not follow changes to envbuild.
"""

import base64
import hashlib
import json
import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
NEUTRAL_PATH = "/srv/site"

# Each lock of the first release, to the options that it was made with.
LOCKS = {
    "every-key/gpu-nodes-py3.8-cuda10.2": {"target": "gpu-nodes"},
    "opence-1.2.2/linux-ppc64le-py3.8-cuda10.2": {"arch": "ppc64le"},
    "opence-1.2.2/linux-64-py3.8-cpu": {"arch": "x86_64", "cuda": "none"},
    "opence-1.2.2/power9-v100-py3.8-cuda10.2": {"target": "power9-v100"},
    "opence-1.4.1/linux-ppc64le-py3.9-cuda10.2": {"arch": "ppc64le", "cuda": "10.2"},
    "portable/cpu-nodes-py3.11-cpu": {"target": "cpu-nodes"},
    "tools/linux-64-py3.11-cpu": {"arch": "x86_64"},
}


def use_site(sandbox, name="site"):
    """Copy in the plain files, and send every request to the sandbox's server."""
    shutil.copytree(HERE / name, sandbox.workspace, dirs_exist_ok=True)
    sandbox.channels_file = sandbox.workspace / "channels.yaml"
    sandbox.env |= dict.fromkeys(("http_proxy", "https_proxy"), sandbox.server.url)
    # A proxy is asked for the whole URL, which the server takes as a path.
    (sandbox.served / "http:").mkdir()
    (sandbox.served / "http:/channels.invalid").symlink_to(sandbox.served)


def restore(sandbox, name="site"):
    use_site(sandbox, name)
    unpack = ["tar", "-xpf", HERE / f"{name}.tar.xz", "--no-same-owner"]
    subprocess.run(unpack, cwd=sandbox.workspace, check=True)
    relocate(sandbox.workspace, NEUTRAL_PATH, str(sandbox.workspace))
    for record in sandbox.workspace.glob("usage/*"):
        _renew_usage_record(record)


def relocate(site, old, new):
    """Replace a path in every file, link and squashfs image, and renew what covers those."""
    for image in site.glob("envs/*/*/*/.envbuild/image.squashfs"):
        # Without squashfs-tools, the tests that look into an image are skipped.
        if not image.parents[1].is_symlink() and shutil.which("mksquashfs"):
            _relocate_image(image, old, new)
    for link in [path for path in site.rglob("*") if path.is_symlink()]:
        if old in (target := os.readlink(link)):
            link.unlink()
            link.symlink_to(target.replace(old, new))
    changes = {old.encode(): new.encode()}
    while changes:  # A file that lists hashes has a hash of its own.
        changes = _replace(site, changes)
    for seal in site.glob("**/.envbuild/seal.json"):
        if not seal.parents[1].is_symlink():
            _restamp(seal)


def plain_files(folder):
    return [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]


def _relocate_image(image, old, new):
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        subprocess.check_output(["unsquashfs", "-dest", tree, image])
        relocate(tree, old, new)
        options = ["-noappend", "-all-root", "-no-xattrs", "-mem", "64M"]
        subprocess.check_output(["mksquashfs", tree, image, *options])


def _renew_usage_record(record):
    """Make it today's. A layer's is named by a digest of its owner and the layer's path."""
    record.touch()
    if record.suffixes[-2] == ".layer":
        subject = json.dumps([os.getuid(), record.read_text().strip()])
        record.rename(record.with_suffix(f".{hashlib.sha256(subject.encode()).hexdigest()[:16]}"))


def _replace(folder, changes):
    """Returns each edited file's old hashes, to its new ones."""
    hashes = {}
    for file in plain_files(folder):
        before = after = file.read_bytes()
        for old, new in changes.items():
            after = after.replace(old, new)
        if after != before:
            _rewrite(file, after)
            hashes |= dict(zip(_hashes(before), _hashes(after), strict=True))
    return hashes


def _rewrite(file, data):
    """Keep its mode, which may be read-only, and its time, which may tell who wrote it."""
    before = file.stat()
    file.chmod(before.st_mode | stat.S_IWUSR)
    file.write_bytes(data)
    file.chmod(before.st_mode)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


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
    _rewrite(seal, text.replace(json.loads(text)["stamp"], stamp).encode())
