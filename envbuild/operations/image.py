"""`envbuild image`: a lock installed for its final path, as an archive or a container."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.environment import for_container_builder, without_stack
from envbuild.errors import BadInput, Unsatisfiable, abridge, suggest
from envbuild.image import apptainer, build_context, containerfile, finishing, layers, pack
from envbuild.image.base import BaseImage, default_base, image_name, misfit, parse_base
from envbuild.image.base_check import BaseCheck, BaseFiles
from envbuild.image.build_context import Builder
from envbuild.image.contents import (
    HELP_FILE,
    ContainerContents,
    container_help,
    extra_files,
    overlay_entries,
    profile_entry,
)
from envbuild.image.sif import external_binds
from envbuild.image.tree import checked_runtime_prefix
from envbuild.install.options import InstallOptions, why_foreign
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.operations.image_install import Imaged, ImageInstall, InstalledImage
from envbuild.outputs import output_file, writing_to
from envbuild.util import host
from envbuild.util.files import replacing
from envbuild.util.urls import Location
from envbuild.verify import runtime
from envbuild.verify.results import Result

CONTAINERS = ("apptainer", "containerfile")
FORMATS = (*CONTAINERS, "squashfs", "tar")


class _Options(NamedTuple):
    format: str
    output: Path
    base: str | None
    build: bool
    tag: str | None
    layers: bool
    has_default_prefix: bool


def image(
    context: Context,
    stored: StoredLock,
    *,
    format: str,
    output: Path,
    base: str | None = None,
    runtime_prefix: str | None = None,
    build: bool = False,
    tag: str | None = None,
    finish: bool = False,
    layers: bool = False,
    verify: bool = True,
    pyc: bool = True,
    accept_license: Sequence[str] = (),
) -> Imaged:
    """Install a lock for its final path, check it, and write it in one of `FORMATS`."""
    options = _Options(format, output, base, build, tag, layers, runtime_prefix is None)
    _refuse_conflicts(options)
    if runtime_prefix is None:
        runtime_prefix = f"/opt/envbuild/{stored.stack.name}"
    runtime_prefix = checked_runtime_prefix(runtime_prefix)
    finish = finish and _can_finish(context, stored)
    # Nothing runs during the install even where it could: it would write this path into the files.
    settings = InstallOptions(
        runtime_prefix=runtime_prefix,
        foreign=True,
        pyc=pyc,
        copy=finish,
        by_content=verify,
        accept_license=tuple(accept_license),
    )
    if local := [p.name for p in stored.lock.downloads if Location(p.url).is_local]:
        context.reporter.warning(
            f"the image's lock and SBOM will name this host's paths of {abridge(local, 3)}; "
            "`envbuild lock --portable` avoids that"
        )
    install = ImageInstall(
        context=context,
        stored=stored,
        settings=settings,
        verify=verify,
        finish=finish,
        precompile=layers,
    )
    if format in CONTAINERS:
        return _Container(install, options).make()
    return _write_archive(install, format, output)


def _refuse_conflicts(options: _Options) -> None:
    """Refuse the options that do not go with the format."""
    format = options.format
    if format not in FORMATS:
        raise BadInput(f"unknown image format '{format}'", hint=suggest(format, FORMATS))
    if options.tag is not None and not (options.build and format == "containerfile"):
        raise BadInput("--tag names the image that --format containerfile --build makes")
    if options.layers and format != "containerfile":
        raise BadInput(f"--format {format} has no layers", hint="use --format containerfile")
    if format not in CONTAINERS and (options.build or options.base is not None):
        raise BadInput(
            f"--format {format} holds the environment alone, so it takes no --base or --build",
            hint="for a container, use --format apptainer or containerfile",
        )


def _can_finish(context: Context, stored: StoredLock) -> bool:
    """Return whether this host can take the steps of `--finish`, and warn if not."""
    if reason := why_foreign(stored.stack.target):
        context.reporter.warning(f"--finish can take no step here: {reason}")
        return False
    finishing.check_namespaces()
    return True


def _write_archive(install: ImageInstall, format: str, output: Path) -> Imaged:
    file = output_file(output, install.stored, install.context.files)
    if format == "squashfs":
        pack.find_mksquashfs()
    with install.work_directory() as work:
        installed = install.install(work)
        results, tree = installed.results + _check_archive(install, installed), installed.tree
        install.refuse_failures(results)
        install.context.reporter.notice(f"packing {output.name}")
        with writing_to(output), replacing(file) as scratch:
            if format == "squashfs":
                entries = chain(pack.tree_entries(tree), overlay_entries(tree.runtime_prefix))
                pack.write_squashfs(entries, scratch, tree.newest)
            else:
                pack.write_tar(pack.tree_entries(tree), scratch, output.name)
    return install.result(format, output, None, installed.steps, results)


def _check_archive(install: ImageInstall, installed: InstalledImage) -> list[Result]:
    """Run a finished archive's runtime checks. It has no base, so they use this host's system."""
    remedy = f"where it is unpacked or mounted, run {install.check_script}"
    if not (install.finish and install.verify):
        return install.skipped_checks(installed, "nothing in the archive has run", remedy)
    if unseen := install.unseen_externals:
        return install.skipped_checks(installed, f"this host has no {abridge(unseen)}", remedy)
    install.context.reporter.notice("running the checks")
    env = without_stack() | runtime.AS_RECORDS
    done = finishing.run_at_final_path(installed.tree, [install.check_script], env, read_only=True)
    return runtime.read_results(done.stdout)


class _Container:
    """One run of `image` for a container: its context, and with --build the proven image.

    Whatever the options and the lock alone can refuse is refused when this is made.
    """

    def __init__(self, install: ImageInstall, options: _Options) -> None:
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

    def _choose_base(self) -> BaseImage:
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
        """Refuse an output that may not be replaced. Return the name of the image to build."""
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
        inputs = [*(file.source for file in self._files), self._base.path]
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
        """Yield the directory to write the context in. It is kept, unless `-o` names a SIF file."""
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
    ) -> ContainerContents:
        prefix, options = installed.tree.runtime_prefix, self._options
        place = layers.SHARED_PLACE if options.layers and options.has_default_prefix else prefix
        archives = self._archives(installed, place)
        contents = ContainerContents(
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

    def _archives(
        self, installed: InstalledImage, place: str
    ) -> dict[str, Iterable[pack.ArchiveEntry]]:
        """Return the entries of each tar file in the context, by its name."""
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
        """Return whether the base has files where the environment goes, which must be removed."""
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
        """Build the image if that was asked for, and return the results of the runtime checks."""
        install, obstacle = self._install, self._obstacle_to_checks(base)
        checks = install.verify and not obstacle
        if self._builder:
            self._reporter.notice(f"building {self._name} with {Path(self._builder.program).name}")
            output = self._builder.build(directory, install.check_script if checks else None)
            if checks:
                return runtime.read_results(output)
        elif installed.steps:
            arch = self._stack.target.arch
            self._reporter.notice(f"the build needs {arch}, to {abridge(installed.steps)}")
        how = "`apptainer test IMAGE`" if self._is_apptainer else f"{install.check_script} in it"
        return install.skipped_checks(installed, obstacle, f"on a node, run {how}")

    def _obstacle_to_checks(self, base: BaseFiles | None) -> str:
        """Return why the runtime checks cannot run in the image, or "" if they can."""
        if not self._builder:
            return "no image was built"
        if not self._can_run:
            return f"this host cannot run an image for {self._stack.target.label}"
        if unseen := self._install.unseen_externals:
            return f"this host has no {abridge(unseen)}"
        return "the base has no bash" if base and not base.has_bash else ""
