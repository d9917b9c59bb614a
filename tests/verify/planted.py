"""Environments written file by file, and real ELF files to put in them."""

import hashlib
import json
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from envbuild.knowledge.accelerators import Accelerator
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.checks import Checks
from envbuild.model.requirements import PipRequirements
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack
from envbuild.model.target import Target
from envbuild.prefix import InstallRecord, Prefix
from envbuild.report import Reporter
from envbuild.util import host
from envbuild.verify.checks import run_checks
from tests.support.channel import File, script, site_packages
from tests.support.gpu_sections import bundle, fatbin
from tests.support.tools import require

SITE = site_packages()


def sha256(content):
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def link(target):
    return File(target, link=True)


def having(results, status, check=None):
    return [r for r in results if r.status == status and check in (None, r.check)]


def only(results, check):
    (result,) = (result for result in results if result.check == check)
    return result


class Environment:
    """`stack` and `record` may be changed at any time: they are written when it is checked."""

    def __init__(self, path):
        self.path = path
        self.stack = Stack(name="demo", target=Target(arch=host.arch()))
        self.record = InstallRecord(runtime_prefix=str(path))
        self.packages = []
        self.is_plain = False
        (path / "conda-meta").mkdir(parents=True)
        self.activate_with(f"export PATH={shlex.quote(str(path))}/bin:$PATH\n")

    def activate_with(self, text):
        self.write("activate.sh", f"export ENVBUILD_PREFIX={shlex.quote(str(self.path))}\n{text}")

    def write(self, name, file):
        file = file if isinstance(file, File) else File(file)
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if file.link:
            path.symlink_to(file.content)
        else:
            content = file.content
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            path.chmod(file.mode)

    def add(self, name, files=None):
        entries = []
        for path, file in (files or {}).items():
            self.write(path, file)
        for path in files or {}:
            file = self.path / path
            entry = {"_path": path, "path_type": "softlink" if file.is_symlink() else "hardlink"}
            if file.is_file():
                entry |= {"sha256": sha256(file.read_bytes()), "size_in_bytes": file.stat().st_size}
            entries.append(entry)
        subdir = self.stack.target.subdir
        record = {"name": name, "version": "1.0", "build": "0", "subdir": subdir}
        record |= {"files": list(files or ()), "paths_data": {"paths": entries}}
        self.write(f"conda-meta/{name}-1.0-0.json", json.dumps(record))
        url = f"file:///channel/{subdir}/{name}-1.0-0.conda"
        self.packages.append(Package(name, "1.0", "conda", url, {}, sha256(name), "0" * 32, "0"))

    def add_wheel(self, name, version="1.0", files=None, needs=()):
        """`files` are named from `site-packages` on."""
        for path, file in (files or {}).items():
            self.write(f"{SITE}/{path}", file)
            content = (self.path / SITE / path).read_bytes()
            self.record.pip_files[f"{SITE}/{path}"] = (name, sha256(content))
        url = f"file:///wheels/{name.replace('-', '_')}-{version}-py3-none-any.whl"
        needs = dict.fromkeys(needs, "*")
        self.packages.append(Package(name, version, "pip", url, needs, sha256(name)))

    def add_python(self):
        python = shlex.quote(str(Path(sys.executable).resolve()))
        search = f"{shlex.quote(str(self.path / SITE))}${{PYTHONPATH:+:$PYTHONPATH}}"
        self.add("python", {"bin/python": script(f'PYTHONPATH={search} exec {python} -S "$@"')})

    def aim_at(self, **facts):
        self.stack = replace(self.stack, target=replace(self.stack.target, **facts))

    def make_variant(self, accelerator, pip=(), dependencies=(), is_named_by_wheels=False):
        """`accelerator` is the end of a variant's name, such as `rocm6.4`."""
        named = Accelerator.parse(accelerator)
        is_for_conda = named.vendor in ("nvidia", "none") and not is_named_by_wheels
        self.stack = replace(
            self.stack,
            cuda=named.cuda if is_for_conda else "none",
            wheel_accelerator=None if is_for_conda else named,
            is_named_by_wheels=is_named_by_wheels,
            pip=PipRequirements.of(pip),
            dependencies=tuple(map(CondaSpec.parse, dependencies)),
        )

    def require(self, **checks):
        self.stack = replace(self.stack, checks=Checks(**checks))

    def check(self, reporter=None, **options):
        if not self.is_plain:
            stored = StoredLock.of(Lock(stack=self.stack, packages=tuple(self.packages)))
            for name, text in stored.files.items():
                self.write(f".envbuild/{name}", text)
            Prefix(self.path).save(self.record)
        return run_checks(Prefix(self.path), reporter or Reporter(), **options)


class Compiler:
    def __init__(self, arch, folder):
        self.arch, self.folder = arch, folder
        self.gcc = require({"ppc64le": "powerpc64le"}.get(arch, arch) + "-linux-gnu-gcc")
        folder.mkdir(exist_ok=True)

    def build(self, name, source, *options):
        """Earlier products can be named among the options. Nothing of libc is linked."""
        command = [self.gcc, "-nostdlib", "-fPIC", "-Wl,--no-as-needed", "-o", name]
        command += ["-xc", "-", "-xnone", *options]
        subprocess.run(command, input=source, text=True, cwd=self.folder, check=True)
        return File((self.folder / name).read_bytes(), 0o755)

    def library(self, soname, *options, source="int answer(void) { return 42; }"):
        return self.build(soname, source, "-shared", f"-Wl,-soname,{soname}", *options)

    def extension(self, name, *options, source="", calls=""):
        """A Python module, which declares `source` and runs `calls` when it is imported."""
        module = f"""{source}
            void *PyModule_Create2(void *, int);
            static void *definition[13] = {{(void *) 1, 0, 0, 0, 0, "{name}", 0, (void *) -1}};
            void *PyInit_{name}(void) {{ {calls}; return PyModule_Create2(definition, 1013); }}"""
        return self.build(f"{name}.so", module, "-shared", *options)

    def program(self, *options):
        """It starts only on the host's architecture, and then exits 0."""
        leave = {"x86_64": "mov $60, %eax; xor %edi, %edi; syscall"}.get(self.arch, "")
        return self.build("program", f'void _start(void) {{ __asm__("{leave}"); }}', *options)

    def program_needing(self, *sonames):
        for soname in sonames:
            self.library(soname)
        return self.program(*sonames, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib")

    def needing(self, *sonames):
        for soname in sonames:
            self.library(soname)
        return self.library("libuser.so", *sonames)

    def defining(self, soname, version):
        (self.folder / "versions").write_text(f"{version} {{ global: answer; }};")
        return self.library(soname, "-Wl,--version-script=versions")

    def needing_version(self, soname, version):
        self.defining(soname, version)
        source = "int answer(void); int use(void) { return answer(); }"
        return self.library("libuser.so", soname, source=source)

    def with_gpu_code(self, *containers, **options):
        return self.holding(".nv_fatbin", fatbin(*containers, **options))

    def holding(self, section, content, soname="libgpu.so", *options):
        (self.folder / "section").write_bytes(content)
        source = f'__asm__(".section {section}, \\"a\\"; .incbin \\"section\\"; .previous");'
        return self.library(soname, *options, source=source)

    def built_for(self, code, soname="libgpu.so", *options):
        """A library with either vendor's code, as in "sm_70 compute_70" or "gfx90a gfx942"."""
        if code.startswith(("sm", "compute")):
            return self.holding(".nv_fatbin", fatbin(code), soname, *options)
        return self.holding(".hip_fatbin", bundle(code), soname, *options)
