"""A Containerfile, and building it with buildah, podman or docker."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.image.base import LOCAL_IMAGE, OCI_ARCHES, BaseImage, check_stated_architecture
from envbuild.image.build_context import build_failure, run_builder, write_definition
from envbuild.image.contents import ContainerContents, ExtraFile
from envbuild.image.tree import ENTRY_SCRIPT
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack
from envbuild.prefix import FINISH_SCRIPT
from envbuild.util.processes import Finished, find_program, run_program
from envbuild.verify import runtime

DEFINITION = "Containerfile"


def check_base(base: BaseImage) -> None:
    """Refuse a base that a Containerfile cannot start from."""
    if base.transport in (LOCAL_IMAGE, "oras", "library"):
        raise BadInput(
            f"a Containerfile cannot start from {base.source}, which only Apptainer reads",
            hint="name an image or a docker-archive:FILE, or use --format apptainer",
        )
    if not re.fullmatch(r"[\w./:@+=,-]+", base.source):
        raise BadInput(
            f"a Containerfile cannot name {base.source!r}",
            hint="use a path with no blank, quote or other sign",
        )


def default_tag(stored: StoredLock) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", stored.stack.name.lower()).strip("-") or "stack"
    return f"envbuild/{name}:{stored.variant.text.replace('+', '-')}"


def definition(contents: ContainerContents) -> list[str]:
    """Return the lines of a Containerfile."""
    prefix, stack = contents.runtime_prefix, contents.stored.stack
    labels = [f'{name}="{_escaped(value)}"' for name, value in contents.labels.items()]
    return [
        *_prepared_base(contents.base, stack.target.arch, contents.files, stack.image.run),
        *[_run("rm", "-rf", *dict.fromkeys([contents.place, prefix]))] * contents.replaces,
        *(f"ADD {archive} /" for archive in contents.archives),
        *[_run(f"{prefix}/{FINISH_SCRIPT}")] * contents.finishes,
        "LABEL " + " \\\n      ".join(labels),
        "# For runtimes that skip the entry point, which does the whole activation.",
        f"ENV PATH={prefix}/bin:$PATH",
        f'ENTRYPOINT ["{prefix}/{ENTRY_SCRIPT}"]',
    ]


def _prepared_base(
    base: BaseImage, arch: str, files: Sequence[ExtraFile], run: Sequence[str]
) -> list[str]:
    """Return the lines that start from the base, and add `image.files` and `image.run`."""
    source = base.source if base.transport == "docker" else f"{base.transport}:{base.source}"
    return [
        f"FROM --platform={_platform(arch)} {source}",
        *(f"COPY {_json([file.name, file.place])}" for file in files),
        *(_run("/bin/sh", "-ec", command) for command in run),
    ]


def _run(*argv: str) -> str:
    return f"RUN {_json(argv)}"


def _json(words: Sequence[str]) -> str:
    return json.dumps(words, ensure_ascii=False)


def _escaped(text: str) -> str:
    return re.sub(r'([\\"$])', r"\\\1", text)


def _platform(arch: str) -> str:
    return f"linux/{OCI_ARCHES[arch]}"


class OciBuilder:
    """The `Builder` of Containerfiles.

    `binds` are the host's directories that the build's steps and checks see.
    """

    def __init__(
        self, stack: Stack, base: BaseImage, tag: str, env: Mapping[str, str], binds: Sequence[str]
    ) -> None:
        names = ["buildah", "podman", "docker"]
        self.program = find_program(names, "--build", "or leave it out, and build elsewhere")
        self._kind = Path(self.program).name
        self._target, self._base, self._tag, self._env = stack.target, base, tag, env
        self._volumes = [f"--volume={path}:{path}:ro" for path in binds]
        self._scratch = f"localhost/envbuild-tmp:{os.urandom(8).hex()}"

    def unpack_base(self, directory: Path, files: list[ExtraFile], run: Sequence[str]) -> Path:
        stated = self._stored_architecture()
        # A registry may have the same name for the right architecture, unless the name is local.
        if self._base.source.startswith("localhost/"):
            check_stated_architecture(self._base, stated, self._target)
        # With a label it is an image of its own, and removing it cannot remove the base.
        lines = [*_prepared_base(self._base, self._target.arch, files, run), "LABEL temporary=yes"]
        write_definition(directory, DEFINITION, lines)
        try:
            done = self._build(directory, ["--output", f"type=local,dest={directory / 'root'}"])
        finally:
            self.discard()
        if not done.succeeded:
            check_stated_architecture(self._base, stated, self._target)
            raise build_failure(self.program, f"prepare the base {self._base.name}", done)
        return directory / "root"

    def build(self, directory: Path, check_script: str | None) -> str:
        # Left to itself, buildah makes one layer of everything. docker builds take no volumes.
        options = ["--layers"] * ((directory / "layers").exists() and self._kind == "buildah")
        done = self._build(directory, options + self._volumes * (self._kind != "docker"))
        if not done.succeeded:
            raise build_failure(self.program, "build the image", done)
        return self._run_checks(check_script) if check_script else ""

    def keep(self) -> None:
        if not (done := self._call("tag", self._scratch, self._tag)).succeeded:
            raise build_failure(self.program, f"name the image {self._tag}", done)

    def discard(self) -> None:
        self._call("rmi", self._scratch)

    def _run_checks(self, script: str) -> str:
        """Run the check script in the new image, and return what it printed."""
        options = [
            *self._volumes,
            *(f"--env={k}={v}" for k, v in runtime.AS_RECORDS.items()),
        ]
        if self._kind == "buildah":
            container = self._scratch.partition("/")[2].replace(":", "-")
            try:
                self._call("from", "--pull-never", "--name", container, self._scratch)
                done = self._call("run", *options, container, "--", "bash", script)
            finally:
                self._call("rm", container)
        else:
            options += ["--rm", "--entrypoint=bash"]
            done = self._call("run", *options, self._scratch, script)
        if not runtime.has_started(done.stdout):
            raise build_failure(self.program, "run the checks in the image", done)
        return done.stdout

    def _stored_architecture(self) -> str | None:
        """Return the architecture of the image that this host has under the base's name, if any."""
        field = "{{.OCIv1.Architecture}}" if self._kind == "buildah" else "{{.Architecture}}"
        argv = [self.program, "inspect", "--type=image", "--format", field, self._base.source]
        done = run_program(argv, env=self._env)
        return done.stdout.strip() if done.succeeded else None

    def _build(self, directory: Path, options: list[str]) -> Finished:
        verb = "bud" if self._kind == "buildah" else "build"
        options = [*options, "--platform", _platform(self._target.arch), "--file", DEFINITION]
        argv = [self.program, verb, *options, "--tag", self._scratch, "."]
        return run_builder(argv, directory, self._env)

    def _call(self, *arguments: str) -> Finished:
        return run_builder([self.program, *arguments], None, self._env)
