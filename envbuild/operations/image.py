"""`envbuild image`: a lock installed for its final path, as an archive or a container."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from envbuild.activation.environment import without_stack
from envbuild.errors import BadInput, abridge, suggest
from envbuild.image import carried_checks, finishing, pack
from envbuild.image.startup import overlay_entries
from envbuild.image.tree import checked_runtime_prefix
from envbuild.install.options import InstallOptions, why_foreign
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.operations.image_container import ContainerOptions, container
from envbuild.operations.image_install import Imaged as Imaged
from envbuild.operations.image_install import ImageInstall, InstalledImage
from envbuild.outputs import output_file, writing_to
from envbuild.util import urls
from envbuild.util.files import replacing
from envbuild.verify.results import Result

CONTAINERS = ("apptainer", "containerfile")
FORMATS = (*CONTAINERS, "squashfs", "tar")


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
    options = ContainerOptions(format, output, base, build, tag, layers, runtime_prefix is None)
    _refuse_misfits(options)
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
        accept_license=tuple(accept_license),
    )
    if local := [p.name for p in stored.lock.downloads if urls.is_local(p.url)]:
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
    return (
        container(install, options) if format in CONTAINERS else _archive(install, format, output)
    )


def _refuse_misfits(options: ContainerOptions) -> None:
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
    if reason := why_foreign(stored.stack.target):
        context.reporter.warning(f"--finish can take no step here: {reason}")
        return False
    finishing.check_namespaces()
    return True


def _archive(install: ImageInstall, format: str, output: Path) -> Imaged:
    file = output_file(output, install.stored, install.context.files)
    if format == "squashfs":
        pack.find_mksquashfs()
    with install.work_directory() as work:
        installed = install.install(work)
        results, tree = installed.results + _runtime_checks(install, installed), installed.tree
        install.refuse_failures(results)
        install.context.reporter.notice(f"packing {output.name}")
        with writing_to(output), replacing(file) as scratch:
            if format == "squashfs":
                entries = chain(pack.tree_entries(tree), overlay_entries(tree.runtime_prefix))
                pack.write_squashfs(entries, scratch, tree.newest)
            else:
                pack.write_tar(pack.tree_entries(tree), scratch, output.name)
    return install.result(format, output, None, installed.steps, results)


def _runtime_checks(install: ImageInstall, installed: InstalledImage) -> list[Result]:
    """An archive has no base, so a finished one is checked against this host's system."""
    remedy = f"where it is unpacked or mounted, run {install.check_script}"
    if not (install.finish and install.verify):
        return install.skipped_checks(installed, "nothing in the archive has run", remedy)
    if unseen := install.unseen_externals:
        return install.skipped_checks(installed, f"this host has no {abridge(unseen)}", remedy)
    install.context.reporter.notice("running the checks")
    env = without_stack() | carried_checks.AS_RECORDS
    done = finishing.run_at_final_path(installed.tree, [install.check_script], env, read_only=True)
    return carried_checks.read_results(done.stdout)
