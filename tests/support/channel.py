"""Small conda packages and wheels, and the channels and indexes that hold them."""

import base64
import hashlib
import io
import json
import shlex
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import zstandard

PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
SUBDIRS = ("linux-64", "linux-ppc64le", "noarch")
MTIME = 1_600_000_000


class File(NamedTuple):
    """A package's file. Plain text or bytes stand for one with these defaults."""

    content: str | bytes
    mode: int = 0o644
    link: bool = False


def script(text):
    return File(f"#!/bin/sh\n{text}\n", 0o755)


def site_packages(python="3.11"):
    return f"lib/python{python}/site-packages"


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def _tar(files, mode="w"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as tar:
        for name, file in files.items():
            member = tarfile.TarInfo(name)
            member.mode, member.mtime = file.mode, MTIME
            if file.link:
                member.type, member.linkname = tarfile.SYMTYPE, file.content
                tar.addfile(member)
            else:
                member.size = len(_bytes(file.content))
                tar.addfile(member, io.BytesIO(_bytes(file.content)))
    return data.getvalue()


def _path_entry(name, file):
    data = _bytes(file.content)
    entry = {"_path": name, "path_type": "softlink" if file.link else "hardlink"}
    entry["size_in_bytes"] = len(data)  # micromamba wants one for links too.
    if not file.link:
        entry |= {"sha256": hashlib.sha256(data).hexdigest()}
        if PLACEHOLDER.encode() in data:
            entry |= {"prefix_placeholder": PLACEHOLDER, "file_mode": "text"}
    return entry


def _zip(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name, (2020, 1, 1, 0, 0, 0)), content)
    return data.getvalue()


class Channel:
    """A conda channel in a directory. Each `add` republishes its index."""

    def __init__(self, path, subdirs=SUBDIRS):
        self.path = Path(path)
        self.records = {subdir: {} for subdir in subdirs}
        for subdir in subdirs:
            self.publish(subdir)

    def add(self, name, version="1.0", depends=(), *, build="0", subdir="linux-64", **more):
        """`files`, `info` (extra files under info/) and `extension` shape the archive.

        Any other keyword goes into the record. Returns the archive's path.
        """
        files = more.pop("files", {f"share/{name}/version": version})
        files = {k: v if isinstance(v, File) else File(v) for k, v in files.items()}
        extra, extension = more.pop("info", {}), more.pop("extension", ".tar.bz2")
        record = {"name": name, "version": version, "build": build, "build_number": 0}
        record |= {"depends": list(depends), "subdir": subdir, "license": "MIT"} | more
        paths = {"paths": [_path_entry(*item) for item in files.items()], "paths_version": 1}
        documents = {"index.json": record, "paths.json": paths} | extra
        info = {f"info/{key}": File(json.dumps(value)) for key, value in documents.items()}
        stem = f"{name}-{version}-{build}"
        if extension == ".conda":
            parts = {"metadata.json": '{"conda_pkg_format_version": 2}'}
            for part, members in (("pkg", files), ("info", info)):
                parts[f"{part}-{stem}.tar.zst"] = zstandard.compress(_tar(members))
            data = _zip(parts)
        else:
            data = _tar(info | files, "w:bz2")
        archive = self.path / subdir / (stem + extension)
        archive.write_bytes(data)
        self.records[subdir][archive.name] = record | {
            "md5": hashlib.md5(data).hexdigest(),
            "sha256": hashlib.sha256(data).hexdigest(),
            "size": len(data),
        }
        self.publish(subdir)
        return archive

    def add_python(self, version="3.11.0", subdir="linux-64"):
        """A stand-in for Python: the tests' own interpreter, seeing only the prefix's packages."""
        minor = ".".join(version.split(".")[:2])
        library = site_packages(minor)
        launcher = script(
            f'[ -e "${{0%/*}}/../pyvenv.cfg" ] && own=${{0%/*}}/../{library}: || own=\n'
            f'PYTHONPATH="$own{PLACEHOLDER}/{library}${{PYTHONPATH:+:$PYTHONPATH}}" '
            f'exec {shlex.quote(str(Path(sys.executable).resolve()))} -S "$@"'
        )
        files = {
            f"bin/python{minor}": launcher,
            "bin/python": File(f"python{minor}", link=True),
            f"{library}/README.txt": "",
        }
        return self.add("python", version, subdir=subdir, files=files)

    def publish(self, subdir):
        index = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
        for name, record in self.records[subdir].items():
            index["packages.conda" if name.endswith(".conda") else "packages"][name] = record
        (self.path / subdir).mkdir(parents=True, exist_ok=True)
        (self.path / subdir / "repodata.json").write_text(json.dumps(index))


def _metadata(name, version, requires, python, extras=()):
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}", "License: MIT"]
    lines += [f"Requires-Python: {python}"] if python else []
    lines += [f"Provides-Extra: {extra}" for extra in extras]
    return "\n".join([*lines, *(f"Requires-Dist: {line}" for line in requires), ""])


def wheel(name, version="1.0", requires=(), *, tag="py3-none-any", files=None, **more):
    """The file name and bytes of a wheel. It takes `python`, `extras` and `scripts` too."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    members = dict(
        files or {f"{module}.py": f"VERSION = {version!r}\ndef main(): print(VERSION)\n"}
    )
    members[f"{info}/METADATA"] = _metadata(
        name, version, requires, more.get("python"), more.get("extras", ())
    )
    members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    if scripts := more.get("scripts"):
        members[f"{info}/entry_points.txt"] = "\n".join(["[console_scripts]", *scripts])
    rows = []
    for path, content in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(_bytes(content)).digest()).rstrip(b"=")
        rows.append(f"{path},sha256={digest.decode()},{len(_bytes(content))}")
    members[f"{info}/RECORD"] = "\n".join([*rows, f"{info}/RECORD,,", ""])
    return f"{module}-{version}-{tag}.whl", _zip(members)


def source_tree(name, version="1.0", requires=(), *, build_requires=(), on_build="", **more):
    """The files of a project whose own backend runs `on_build` and then hands over a wheel."""
    filename, data = wheel(name, version, requires, **more)
    backend = (
        "import os\n"
        "def build_wheel(directory, config_settings=None, metadata_directory=None):\n"
        f"    exec({on_build!r})\n"
        f"    with open(os.path.join(directory, {filename!r}), 'wb') as file:\n"
        f"        file.write({data!r})\n"
        f"    return {filename!r}\n"
    )
    system = f'requires = {json.dumps(list(build_requires))}\nbuild-backend = "backend"\n'
    return {
        "PKG-INFO": _metadata(name, version, requires, more.get("python")),
        "pyproject.toml": f'[build-system]\n{system}backend-path = ["."]\n',
        "backend.py": backend,
    }


class Index:
    """A simple Python package index in a directory: `simple/` and `files/`."""

    def __init__(self, path):
        self.path = Path(path)
        (self.path / "simple").mkdir(parents=True, exist_ok=True)
        (self.path / "files").mkdir(exist_ok=True)

    def add(self, name, *arguments, **options):
        return self._publish(name, *wheel(name, *arguments, **options))

    def add_sdist(self, name, version="1.0", *arguments, tree=None, **options):
        stem = f"{name.replace('-', '_')}-{version}"
        tree = tree or source_tree(name, version, *arguments, **options)
        data = _tar({f"{stem}/{path}": File(text) for path, text in tree.items()}, "w:gz")
        return self._publish(name, f"{stem}.tar.gz", data)

    def _publish(self, name, filename, data):
        (self.path / "files" / filename).write_bytes(data)
        page = self.path / "simple" / name / "index.html"
        page.parent.mkdir(exist_ok=True)
        link = f"../../files/{filename}#sha256={hashlib.sha256(data).hexdigest()}"
        with page.open("a") as file:
            file.write(f'<a href="{link}">{filename}</a>\n')
        return self.path / "files" / filename
