"""Making the base's files appear in a layer, where its programs and libraries look for them."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath

from envbuild.elf.reader import DamagedElf, read_elf
from envbuild.install.relocate import with_interpreter, write_hashed
from envbuild.layers.base import LayerBase
from envbuild.lock.stored import SCRIPT_FILES
from envbuild.prefix import STATE_DIRECTORY
from envbuild.util.files import json_text, read_cached_json, walk, write_file

# The layer has its own of these, or they are found through the base's own place on PATH.
_NOT_LINKED = re.compile(
    "|".join(map(re.escape, (STATE_DIRECTORY, *SCRIPT_FILES)))
    + r"|conda-meta|etc/conda|lib/py(thon|py)[\d.]+t?|(share/)?(man|doc|info)|.*/__pycache__"
)
# pip would follow a link to a directory into the base, so where wheels put files there is none.
_ALWAYS_REAL = ("bin", "etc", "include", "lib", "share")
_REAL_IF_SMALL = re.compile(r"(etc|share)(/[^/]+){1,2}")
_SMALL = 24
_KERNEL = re.compile(r"share/jupyter/kernels/[^/]+/kernel\.json")
_SHARED_LIBRARY = re.compile(r"\.so(\.|$)")


def is_merged(folder: str) -> bool:
    """Whether a layer's directory of this name will also show all that the base's has."""
    return not any(_NOT_LINKED.fullmatch(str(p)) for p in PurePath(folder, "any").parents)


class BaseLinks:
    """Links the base's files into a layer. `made` lists the paths that now stand for the base's."""

    def __init__(self, base: LayerBase, layer: Path) -> None:
        self._base, self._layer = str(base.path), str(layer)
        self._site_packages, self._python_files = base.site_packages, base.python_files
        self.made: list[str] = []
        python = re.escape(os.fsencode(base.path)) + rb"/bin/(?P<name>(python|pypy)[\d.]*t?)"
        self._shebang = re.compile(
            rb"#! ?%s(?P<options>[ \t].*)?\n" % python
            + rb"""|#!/bin/sh\n'''exec' ["']?%s["']? [^\n]*\n(' '''\n)?"""
            % python.replace(b"?P<name>", b"?P<other>")
        )

    def drop_rival_libraries(self) -> list[str]:
        """Remove the layer's libraries that the base has too, and return their names.

        A process loads one library of a name, and the base's programs need the base's.
        """
        own = f"{self._layer}/lib"
        names = os.listdir(own) if os.path.isdir(own) else []
        rivals = [
            name
            for name in sorted(names)
            if _SHARED_LIBRARY.search(name) and os.path.isfile(f"{self._base}/lib/{name}")
        ]
        for name in rivals:
            os.unlink(f"{own}/{name}")
        return rivals

    def add_programs(self) -> None:
        """Link the base's programs and libraries, which is enough for packages' scripts to run.

        No directory is linked, since a script would write through it.
        """
        for path in self._lacking("bin"):
            if not os.path.isdir(f"{self._base}/{path}"):
                self._link(path)
        self._add_libraries("lib")

    def withdraw(self, path: str) -> None:
        """Remove a link, to make way for the owner's own file of that name."""
        if path.startswith(("bin/", "lib/")) and path in self.made:
            os.unlink(f"{self._layer}/{path}")
            self.made.remove(path)

    def add_the_rest(self) -> None:
        """Link all else that the layer lacks. Nothing may be installed afterwards."""
        self._merge("")
        if site_packages := self._site_packages:
            for name in os.listdir(f"{self._layer}/{site_packages}"):
                if self._is_split_package(path := f"{site_packages}/{name}"):
                    self._merge(path)
            for folder in sorted(set(self._search_paths(site_packages))):
                self._add_libraries(folder)

    def _merge(self, folder: str) -> None:
        """Give the layer's `folder` a link or a real directory for each entry of the base's."""
        for name in os.listdir(f"{self._base}/{folder}"):
            path = posixpath.join(folder, name)
            if _NOT_LINKED.fullmatch(path):
                continue
            if not os.path.lexists(f"{self._layer}/{path}"):
                if not self._should_be_real(path):
                    self._link(path)
                    continue
                os.mkdir(f"{self._layer}/{path}")
            if self._is_in_both(path):
                self._merge(path)

    def _is_in_both(self, path: str) -> bool:
        own = f"{self._layer}/{path}"
        return (
            os.path.isdir(own)
            and not os.path.islink(own)
            and os.path.isdir(f"{self._base}/{path}")
            and not _NOT_LINKED.fullmatch(path)
        )

    def _is_split_package(self, path: str) -> bool:
        """Whether the base and the layer each have a part of one package, as of `nvidia`.

        Python would show only one part. It joins those of a namespace package by itself.
        """
        markers = (f"{root}/{path}/__init__.py" for root in (self._layer, self._base))
        return self._is_in_both(path) and any(map(os.path.exists, markers))

    def _should_be_real(self, path: str) -> bool:
        """Whether pip may write in this directory, which must then be no link to the base's."""
        theirs = f"{self._base}/{path}"
        if not os.path.isdir(theirs):
            return False
        if path in _ALWAYS_REAL or path in self._python_data:
            return True
        if path.startswith(f"{self._site_packages}/"):
            return not os.path.islink(theirs)
        return bool(_REAL_IF_SMALL.fullmatch(path)) and len(os.listdir(theirs)) <= _SMALL

    @cached_property
    def _python_data(self) -> set[str]:
        """The directories in which the base's Python packages keep data, as Jupyter's do."""
        folders: set[str] = set()
        for path in self._python_files:
            if path.startswith(("etc/", "share/")):
                folders.update(map(str, PurePath(path).parents))
        return folders

    def _search_paths(self, site_packages: str) -> Iterator[str]:
        """Yield the directories that the RPATHs of the layer's libraries name."""
        for relative, entry in walk(Path(self._layer, site_packages)):
            if _SHARED_LIBRARY.search(entry.name) and entry.is_file(follow_symlinks=False):
                origin = posixpath.dirname(f"{site_packages}/{relative}")
                with suppress(DamagedElf):
                    elf = read_elf(entry.path)
                    for stated in (*elf.rpath, *elf.runpath) if elf else ():
                        folder = posixpath.normpath(re.sub(r"^\$\{?ORIGIN\}?", origin, stated))
                        if folder.startswith("lib/"):
                            yield folder

    def _add_libraries(self, folder: str) -> None:
        own = f"{self._layer}/{folder}"
        if os.path.realpath(own) != os.path.join(os.path.realpath(self._layer), folder):
            return  # It lies behind a link, and so in the base already.
        for path in self._lacking(folder):
            if _SHARED_LIBRARY.search(posixpath.basename(path)):
                os.makedirs(own, exist_ok=True)
                self._link(path)

    def _lacking(self, folder: str) -> list[str]:
        theirs = f"{self._base}/{folder}"
        names = os.listdir(theirs) if os.path.isdir(theirs) else []
        paths = (f"{folder}/{name}" for name in names)
        return [path for path in paths if not os.path.lexists(f"{self._layer}/{path}")]

    def _link(self, path: str) -> None:
        source, link = f"{self._base}/{path}", f"{self._layer}/{path}"
        if path.startswith("bin/"):
            os.makedirs(os.path.dirname(link), exist_ok=True)
        if path.startswith("bin/") and (script := self._for_the_layers_python(source)):
            write_hashed(link, iter([script]), 0o755)
        elif _KERNEL.fullmatch(path) and (spec := self._for_the_layers_programs(source)):
            write_file(Path(link), spec)
        else:
            os.symlink(source, link)
        self.made.append(path)

    def _for_the_layers_programs(self, kernel: str) -> str | None:
        """Return a kernel's file with the layer's Python, if it names the base's."""
        spec = read_cached_json(Path(kernel))
        program, *arguments = spec.get("argv") or [""]
        if not program.startswith(f"{self._base}/bin/"):
            return None
        argv = [self._layer + program.removeprefix(self._base), *arguments]
        return json_text(spec | {"argv": argv})

    def _for_the_layers_python(self, source: str) -> bytes | None:
        """Return a script with the layer's Python, or None if it does not name the base's.

        With the base's Python, it would not see the layer's packages.
        """
        with suppress(OSError), open(source, "rb") as file:
            start = file.read(4096)
            if found := self._shebang.match(start):
                python = os.fsencode(self._layer) + b"/bin/" + (found["name"] or found["other"])
                options = (found["options"] or b"").strip()
                return with_interpreter(python, options, start[found.end() :] + file.read())
        return None
