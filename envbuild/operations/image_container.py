"""`envbuild image` for a container: its context, and with --build the image, proven."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.environment import for_container_builder
from envbuild.errors import BadInput, Unsatisfiable, abridge
from envbuild.image import apptainer, build_context, carried_checks, containerfile, layers, pack
from envbuild.image.base import Base, default_base, image_name, parse_base
from envbuild.image.base_fit import BaseFiles, misfit
from envbuild.image.builder import Builder
from envbuild.image.contents import Contents, extra_files
from envbuild.image.help_text import HELP_FILE, container_help
from envbuild.image.launch import external_binds
from envbuild.image.startup import profile_entry
from envbuild.operations.image_base import BaseCheck
from envbuild.operations.image_install import Imaged, ImageInstall, InstalledImage
from envbuild.outputs import output_file, writing_to
from envbuild.util import host
from envbuild.verify.results import Result


class ContainerOptions(NamedTuple):
    format: str
    output: Path
    base: str | None
    build: bool
    tag: str | None
    layers: bool
    has_default_prefix: bool


def container(install: ImageInstall, options: ContainerOptions) -> Imaged:
    return _Container(install, options).make()


class _Container:
    """Whatever the options and the lock alone can refuse is refused when this is made."""

    def __init__(self, install: ImageInstall, options: ContainerOptions) -> None:
        self._install, self._options = install, options
        self._stack, self._reporter = install.stored.stack, install.context.reporter
        self._is_apptainer = options.format == "apptainer"
        self._is_sif_alone = self._is_apptainer and options.output.suffix == ".sif"
        self._definition = apptainer.DEFINITION if self._is_apptainer else containerfile.DEFINITION
        # The base brings its own glibc, so only the architecture counts.
        self._can_run = self._stack.target.arch == host.arch()
        self._base = self._choose_base()
        self._files = extra_files(self._stack, install.context.files.directory)
        self._name = self._check_output()
        self._builder = self._find_builder() if options.build else None

    def make(self) -> Imaged:
        install, options = self._install, self._options
        with install.work_directory() as work:
            base = BaseCheck(self._reporter, self._stack, self._base, self._builder, work)
            base.check_platform()
            installed = install.install(work, self._base.name)
            if install.verify:
                base.check_libraries(installed.prefix, self._files)
            try:
                with self._context_directory(work) as directory:
                    contents = self._write_context(directory, installed, base.files)
                    results = installed.results + self._build(directory, installed, base.files)
                    install.refuse_failures(results)
                    if self._builder:
                        self._builder.keep()
            finally:
                if self._builder:
                    self._builder.discard()
        pending = [] if contents.finishes else installed.steps
        built = self._name if options.build else None
        return install.result(options.format, options.output, built, pending, results)

    def _choose_base(self) -> Base:
        stated = self._options.base
        if stated is None:
            stated = self._stack.image.base or default_base(self._stack.target)
        locate = self._install.context.files.path
        base = parse_base(stated, locate, takes_directories=self._is_apptainer)
        (apptainer.check_base if self._is_apptainer else containerfile.check_base)(base)
        if base.can_change:
            self._reporter.notice(
                f"the base {base.name} has no digest, so a later build may start from another "
                f"image; pin it as {base.name}@sha256:..."
            )
        return base

    def _check_output(self) -> str:
        """Returns the name of the image that a build makes."""
        options, stored = self._options, self._install.stored
        if not self._is_sif_alone:
            build_context.check_context_directory(options.output, self._definition)
        elif not options.build:
            message = f"only --build writes a SIF file such as {options.output.name}"
            raise BadInput(message, hint="add --build")
        if not self._is_apptainer:
            tag = options.tag
            return containerfile.default_tag(stored) if tag is None else image_name(tag, "--tag")
        sif = options.output if self._is_sif_alone else options.output / f"{stored.stack.name}.sif"
        inputs = [file.source for file in self._files] + [self._base.path] * bool(self._base.path)
        output_file(sif, stored, self._install.context.files, filter(None, inputs))
        return str(sif)

    def _find_builder(self) -> Builder:
        stack, unseen = self._stack, self._install.unseen_externals
        if stack.image.run and not self._can_run:
            raise Unsatisfiable(
                f"the commands of `image.run` need {stack.target.arch}, and this host is "
                f"{host.arch()}",
                hint="leave out --build, and build the context on a node",
            )
        binds = [path for path in external_binds(stack) if path not in unseen and self._can_run]
        env = for_container_builder(passes_variables_on=self._is_apptainer)
        if self._is_apptainer:
            sif = Path(self._name).resolve()
            return apptainer.Apptainer(stack, self._base, sif, env, binds)
        return containerfile.OciBuilder(stack, self._base, self._name, env, binds)

    @contextmanager
    def _context_directory(self, work: Path) -> Iterator[Path]:
        output = self._options.output
        if self._is_sif_alone:
            (work / "context").mkdir()
            yield work / "context"
            return
        with (
            writing_to(output),
            build_context.replacing_context(output, self._definition) as scratch,
        ):
            yield scratch

    def _write_context(
        self, directory: Path, installed: InstalledImage, base: BaseFiles | None
    ) -> Contents:
        prefix, options = installed.tree.runtime_prefix, self._options
        place = layers.SHARED_PLACE if options.layers and options.has_default_prefix else prefix
        archives = self._archives(installed, place)
        contents = Contents(
            stored=self._install.stored,
            base=self._base,
            runtime_prefix=prefix,
            place=place,
            files=self._files,
            archives=list(archives),
            finishes=bool(installed.steps) and (self._can_run or not options.build),
            replaces=self._must_replace(base, [place, prefix]),
        )
        for name, entries in archives.items():
            (directory / name).parent.mkdir(exist_ok=True)
            pack.write_tar(entries, directory / name)
        build_context.copy_extra_files(directory, self._files)
        lines = (apptainer.definition if self._is_apptainer else containerfile.definition)(contents)
        build_context.write_definition(directory, self._definition, lines)
        return contents

    def _archives(self, installed: InstalledImage, place: str) -> dict[str, Iterable[pack.Entry]]:
        prefix = installed.tree.runtime_prefix
        outside = [profile_entry(prefix)]
        if not self._is_apptainer:
            help = container_help(self._install.stored, self._base, prefix)
            outside.append(pack.text_entry(HELP_FILE, "".join(f"    {line}\n" for line in help)))
        if not self._options.layers:
            return {build_context.TREE_FILE: chain(pack.tree_entries(installed.tree), outside)}
        split = layers.split(installed.prefix, place, installed.began)
        rest = split.pop(layers.LAST_LAYER) + outside
        return {
            **{f"layers/{name}.tar": entries for name, entries in split.items()},
            build_context.TREE_FILE: rest,
        }

    def _must_replace(self, base: BaseFiles | None, places: list[str]) -> bool:
        """Files of two environments in one directory would be neither of them."""
        taken = [place for place in places if base and base.holds_files_at(place)]
        if taken and not self._is_apptainer and not self._can_run:
            hint = "give another --runtime-prefix, or build on a node"
            raise misfit(self._base, [f"it has files at {taken[0]}"], hint)
        if taken:
            self._reporter.warning(f"the environment replaces what the base has at {taken[0]}")
        return bool(taken)

    def _build(
        self, directory: Path, installed: InstalledImage, base: BaseFiles | None
    ) -> list[Result]:
        """Returns the results of the runtime checks."""
        install, obstacle = self._install, self._obstacle_to_checks(base)
        checks = install.verify and not obstacle
        if self._builder:
            self._reporter.notice(f"building {self._name} with {Path(self._builder.program).name}")
            output = self._builder.build(directory, install.check_script if checks else None)
            if checks:
                return carried_checks.read_results(output)
        elif installed.steps:
            arch = self._stack.target.arch
            self._reporter.notice(f"the build needs {arch}, to {abridge(installed.steps)}")
        how = "`apptainer test IMAGE`" if self._is_apptainer else f"{install.check_script} in it"
        return install.skipped_checks(installed, obstacle, f"on a node, run {how}")

    def _obstacle_to_checks(self, base: BaseFiles | None) -> str:
        if not self._builder:
            return "no image was built"
        if not self._can_run:
            return f"this host cannot run an image for {self._stack.target.label}"
        if unseen := self._install.unseen_externals:
            return f"this host has no {abridge(unseen)}"
        return "the base has no bash" if base and not base.has_bash else ""
