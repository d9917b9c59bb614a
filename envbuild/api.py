"""`Workspace`, the Python API. The command line calls it too.

Each method turns its arguments into values and calls one module of `operations/`. It imports that
module itself, so that a command loads only the code that it runs.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from envbuild.config.selection import Option, Purpose, Selection
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, from_os_error
from envbuild.fetch.cache import Cache
from envbuild.operations.context import Context
from envbuild.report import Reporter
from envbuild.util.credentials import note_files

if TYPE_CHECKING:
    from envbuild.lock.diff import Change
    from envbuild.opence.releases import Release
    from envbuild.operations.audit import Audited
    from envbuild.operations.catalog import Catalog
    from envbuild.operations.create import Created
    from envbuild.operations.diff import LockDiff
    from envbuild.operations.environment_checks import Verified
    from envbuild.operations.export import Exported
    from envbuild.operations.extend import Extended
    from envbuild.operations.gc import Collected, Held
    from envbuild.operations.image_install import Imaged
    from envbuild.operations.import_file import Imported
    from envbuild.operations.job import Job
    from envbuild.operations.list_published import Published
    from envbuild.operations.listing import ListedRecipe
    from envbuild.operations.lock_tasks import Locked
    from envbuild.operations.matrix import Cell
    from envbuild.operations.mirror import Mirrored
    from envbuild.operations.probe import Probed
    from envbuild.operations.publish import Promoted, Retired, RolledBack
    from envbuild.operations.search import FoundPackage
    from envbuild.operations.sync import SyncAction
    from envbuild.operations.verify import NodeResult

T = TypeVar("T")
StrPath = str | Path


class Workspace:
    """A directory of recipes and locks, with one method for each command.

    `**variant` stands for the options `arch`, `target`, `python`, `cuda`, `rocm` and `xpu`. A
    `lock` or an `env` is a recipe's name or a path, as on the command line.
    """

    def __init__(
        self,
        directory: StrPath = ".",
        *,
        channels: StrPath | None = None,
        root: StrPath | None = None,
        cache: StrPath | None = None,
        offline: bool = False,
        reporter: Reporter | None = None,
    ) -> None:
        self.directory = _path(directory)
        if not self.directory.is_dir():
            raise BadInput(f"there is no directory {self.directory}")
        if root is None:
            root = os.environ.get("ENVBUILD_ROOT") or self.directory / "envs"
        self._root = _path(root)
        self._cache = _optional_path(cache)
        self._channels = _optional_path(channels)
        self._offline = offline
        self._reporter = reporter or Reporter()
        if self._channels and not self._channels.is_file():
            raise BadInput(f"there is no channels file {self._channels}")

    @contextmanager
    def _context(self) -> Iterator[Context]:
        """Give one command its context, and turn any `OSError` into one of envbuild's errors.

        Each command reads the workspace afresh, so it sees the edits made since the last one.
        """
        try:
            own = (*self.directory.glob("channels.y*ml"), *self.directory.glob("recipes/*.y*ml"))
            note_files(filter(None, [self._channels, *own]))
            yield Context(
                files=WorkspaceFiles(directory=self.directory, channels_file=self._channels),
                root=self._root,
                reporter=self._reporter,
                cache_directory=self._cache,
                offline=self._offline,
            )
        except OSError as error:
            raise Cache(self._cache).explain(error) or from_os_error(error) from error

    # Writing targets and recipes

    def probe(self, *, name: str | None = None) -> Probed:
        """Describe this node as an entry of targets.yaml."""
        from envbuild.operations.probe import probe

        with self._context() as context:
            return probe(context.reporter, name)

    def import_file(
        self,
        file: StrPath,
        *,
        name: str | None = None,
        port_to: str | None = None,
        force: bool = False,
    ) -> Imported:
        """Write a recipe from another tool's file."""
        from envbuild.operations.import_file import import_file

        with self._context() as context:
            path = context.files.path(file)
            return import_file(context, path, name=name, port_to=port_to, force=force)

    # Asking what the channels hold

    def releases(
        self, release: str | None = None, *, arch: Option = None, source: str | None = None
    ) -> list[Release]:
        """List the Open-CE releases that OSU and MIT hold."""
        from envbuild.opence.releases import releases

        with self._context() as context:
            return releases(context.fetcher, release, Selection(arch).values("arch"), source)

    def search(
        self,
        spec: str,
        *,
        recipe: str | None = None,
        channel: Sequence[str] = (),
        arch: Option = None,
        target: Option = None,
    ) -> list[FoundPackage]:
        """List the conda builds that match a spec."""
        from envbuild.operations.search import search

        with self._context() as context:
            return search(context, spec, recipe, _tuple(channel), Selection(arch, target))

    def matrix(self, recipe: str, *, source: str | None = None, **variant: Option) -> list[Cell]:
        """Try to solve each variant of a recipe from each source, and write no lock."""
        from envbuild.operations.matrix import matrix

        with self._context() as context:
            return matrix(context, recipe, Selection(**variant), source)

    # Locks

    def lock(
        self,
        *recipes: str,
        source: str | None = None,
        all_variants: bool = False,
        update: bool | Sequence[str] = False,
        check: bool = False,
        portable: bool = False,
        **variant: Option,
    ) -> list[Locked]:
        """Solve recipes and write their locks. `update` is True, or the packages that may move."""
        from envbuild.operations.lock import lock
        from envbuild.operations.lock_tasks import LockOptions

        moving = () if update is True else _tuple(update or ()) or None
        options = LockOptions(source, all_variants, moving, check, portable)
        with self._context() as context:
            return lock(context, recipes, Selection(**variant), options)

    def why(self, lock: StrPath, package: str, **variant: Option) -> list[list[str]]:
        """Return the chains of dependencies that lead from the recipe to a package."""
        from envbuild.lock.why import chains, find_package
        from envbuild.operations.lock_references import resolve_lock

        with self._context() as context:
            stored = resolve_lock(context, lock, Selection(**variant), Purpose.INSPECT)
            return chains(stored.lock, find_package(stored.lock, package))

    def diff(self, old: StrPath, new: StrPath, **variant: Option) -> list[Change]:
        """Return what changed between two locks or environments."""
        from envbuild.operations.diff import diff

        with self._context() as context:
            return diff(context, old, new, Selection(**variant))

    def diff_git(self, revision: str, *recipes: str, **variant: Option) -> list[LockDiff]:
        """Return what changed in the workspace's locks since a git revision."""
        from envbuild.operations.diff import diff_git

        with self._context() as context:
            return diff_git(context.files, revision, recipes, Selection(**variant))

    # Making environments

    @overload
    def create(self, lock: StrPath | None = None, **options: Any) -> Created: ...

    @overload
    def create(
        self, lock: list[StrPath] | tuple[StrPath, ...], **options: Any
    ) -> list[Created]: ...

    def create(
        self,
        lock: StrPath | Sequence[StrPath] | None = None,
        *,
        prefix: StrPath | None = None,
        foreign: bool = False,
        verify: bool = True,
        pyc: bool = True,
        accept_license: Sequence[str] = (),
        rebuild: bool = False,
        publish: bool = True,
        locked: bool = False,
        **variant: Any,
    ) -> Created | list[Created]:
        """Install a lock, check it and publish it. The default is the last lock written.

        A list of locks gives a list of results, and none is published unless all can be.
        """
        from envbuild.operations.build import CreateOptions
        from envbuild.operations.create import create

        references: Sequence[StrPath]
        if lock is None:
            references, is_list = [], False
        elif isinstance(lock, str | Path):
            references, is_list = [lock], False
        elif lock:
            references, is_list = lock, True
        else:
            return []
        with self._context() as context:
            options = CreateOptions(
                prefix=_optional_path(prefix),
                foreign=foreign,
                verify=verify,
                pyc=pyc,
                accept_license=_tuple(accept_license),
                rebuild=rebuild,
                publish=publish,
                locked=locked,
            )
            created = create(context, references, Selection(**variant), options)
        return created if is_list else created[0]

    def extend(
        self,
        base: StrPath,
        layer: StrPath | None = None,
        *,
        conda: Sequence[str] = (),
        pip: Sequence[str] = (),
        editable: Sequence[StrPath] = (),
        remove: Sequence[str] = (),
        kernel: str | None = None,
        from_layer: StrPath | None = None,
        rebase: bool = False,
        verify: bool = True,
        **variant: Option,
    ) -> Extended:
        """Add packages to a published environment, in a layer of the caller's own.

        Given one path, that is the layer, and it keeps its base.
        """
        from envbuild.layers.requested import Additions
        from envbuild.operations.env_references import resolve_prefix
        from envbuild.operations.extend import ExtendOptions, extend

        with self._context() as context:
            projects = map(str, _tuple(editable))
            added = Additions.parse(_tuple(conda), _tuple(pip), projects, locate=_path)
            is_name = layer is not None and isinstance(base, str) and not _path(base).exists()
            options = ExtendOptions(
                base=None if layer is None else resolve_prefix(context, base, Selection(**variant)),
                base_name=str(base) if is_name else None,
                added=added,
                remove=_tuple(remove),
                kernel=kernel,
                source=_optional_path(from_layer),
                rebase=rebase,
                verify=verify,
            )
            return extend(context, _path(base if layer is None else layer), options)

    # Running a site

    def sync(
        self,
        *,
        check: bool = False,
        publish: bool = True,
        prune: bool = False,
        verify: bool = True,
        pyc: bool = True,
        accept_license: Sequence[str] = (),
    ) -> list[SyncAction]:
        """Make the root match the workspace's locks."""
        from envbuild.operations.build import CreateOptions
        from envbuild.operations.sync import sync

        options = CreateOptions(
            verify=verify, pyc=pyc, accept_license=_tuple(accept_license), publish=publish
        )
        with self._context() as context:
            return sync(context, options, check=check, prune=prune)

    def publish(
        self, *envs: StrPath, all: bool = False, verify: bool = True, **variant: Option
    ) -> list[Promoted]:
        """Make staged generations current: all of them, or none."""
        from envbuild.operations.publish import publish

        with self._context() as context:
            return publish(context, envs, Selection(**variant), everything=all, verify=verify)

    def rollback(self, env: StrPath, **variant: Option) -> RolledBack:
        """Publish the generation that was current before this one."""
        from envbuild.operations.publish import rollback

        with self._context() as context:
            return rollback(context, env, Selection(**variant))

    def retire(self, env: StrPath, **variant: Option) -> Retired:
        """Withdraw an environment and its modules. Its files stay until `gc` removes them."""
        from envbuild.operations.publish import retire

        with self._context() as context:
            return retire(context, env, Selection(**variant))

    def hold(self, env: StrPath, *, release: bool = False, **variant: Option) -> Held:
        """Keep a generation from `gc`, or with `release` end that hold."""
        from envbuild.operations.gc import hold

        with self._context() as context:
            return hold(context, env, Selection(**variant), release=release)

    def gc(self, *, keep: int | None = None, dry_run: bool = False) -> Collected:
        """Remove old generations and unused cache entries."""
        from envbuild.operations.gc import gc

        with self._context() as context:
            return gc(context, keep=keep, dry_run=dry_run)

    # Reports

    def recipes(self) -> list[ListedRecipe]:
        """List the recipes, with their locks and generations."""
        from envbuild.operations.listing import list_recipes

        with self._context() as context:
            return list_recipes(context)

    def published(self, *, package: str | None = None) -> list[Published]:
        """List what the root serves, or only the stacks that hold a match for `package`."""
        from envbuild.operations.list_published import list_published

        with self._context() as context:
            return list_published(context, package)

    def audit(
        self, *locks: StrPath, advisories: StrPath, published: bool = False, **variant: Option
    ) -> Audited:
        """Find known vulnerabilities, from a directory or zip file of OSV records."""
        from envbuild.operations.audit import audit
        from envbuild.operations.lock_references import resolve_locks

        selection = Selection(**variant)
        with self._context() as context:
            stored = [each for lock in locks for each in resolve_locks(context, lock, selection)]
            return audit(context, _path(advisories), stored, selection, published=published)

    def catalog(
        self, *, output: StrPath, format: str = "html", title: str | None = None
    ) -> Catalog:
        """Write pages that tell users what is published."""
        from envbuild.operations.catalog import catalog

        with self._context() as context:
            return catalog(context, _path(output), format, title)

    # Using an environment

    def verify(
        self, env: StrPath, *, static: bool = False, runtime: bool = False, **variant: Option
    ) -> Verified:
        """Check an environment against its lock and target. `static` or `runtime` narrows that."""
        from envbuild.operations.verify import verify

        with self._context() as context:
            return verify(context, env, Selection(**variant), static=static, runtime=runtime)

    def verify_slurm(self, env: StrPath, partition: str, **variant: Option) -> list[NodeResult]:
        """Run the runtime checks on each node of a Slurm partition."""
        from envbuild.operations.verify import verify_slurm

        with self._context() as context:
            return verify_slurm(context, env, Selection(**variant), partition)

    def command(self, env: StrPath, argv: Sequence[str], **variant: Option) -> list[str]:
        """Return the arguments that run `argv` inside the activated environment."""
        from envbuild.operations.run import command_line

        with self._context() as context:
            return command_line(context, env, Selection(**variant), _words(argv))

    def run(self, env: StrPath, argv: Sequence[str], **variant: Option) -> int:
        """Run a command in an environment, and return its exit status."""
        from envbuild.operations.run import run

        with self._context() as context:
            return run(context, env, Selection(**variant), _words(argv))

    def job(
        self,
        env: StrPath,
        argv: Sequence[str],
        *,
        nodes: int = 1,
        gpus_per_node: int | str | None = None,
        tasks_per_node: int | None = None,
        partition: str | None = None,
        time: str | None = None,
        array: str | None = None,
        mpi: str | None = None,
        stage: Sequence[StrPath] = (),
        output: StrPath | None = None,
        submit: bool = False,
        account: str | None = None,
        qos: str | None = None,
        mem: str | None = None,
        cpus_per_task: int | None = None,
        name: str | None = None,
        sbatch: Sequence[str] = (),
        stage_out: StrPath | None = None,
        **variant: Option,
    ) -> Job:
        """Write a Slurm batch script that runs `argv` in an environment, and maybe submit it."""
        from envbuild.operations.env_references import resolve_environment
        from envbuild.operations.job import JobOptions, job
        from envbuild.slurm.resources import Resources, read_gpus

        gpu_type, gpus = read_gpus(gpus_per_node)
        resources = Resources(
            nodes=nodes,
            tasks_per_node=tasks_per_node,
            gpus_per_node=gpus,
            gpu_type=gpu_type,
            cpus_per_task=cpus_per_task,
            mem=mem,
            name=name,
            account=account,
            qos=qos,
            partition=partition,
            time=time,
            array=array,
            mpi=mpi,
            sbatch=_tuple(sbatch),
        )
        with self._context() as context:
            staged = [_path(folder) for folder in _tuple(stage)]
            options = JobOptions(staged, _optional_path(stage_out), _optional_path(output), submit)
            environment = resolve_environment(context, env, Selection(**variant))
            return job(context, environment, _words(argv), resources, options)

    # Taking a lock elsewhere

    def mirror(
        self, *locks: StrPath, output: StrPath, prune: bool = False, **variant: Option
    ) -> Mirrored:
        """Copy the packages of locks into offline channels."""
        from envbuild.operations.lock_references import resolve_lock
        from envbuild.operations.mirror import mirror

        selection = Selection(**variant)
        with self._context() as context:
            stored = [resolve_lock(context, lock, selection, Purpose.SHIP) for lock in locks]
            return mirror(context.fetcher, stored, _path(output), prune=prune)

    def export(
        self, lock: StrPath, *, format: str, output: StrPath | None = None, **variant: Option
    ) -> Exported:
        """Write a lock in another tool's format, or as an SBOM."""
        from envbuild.operations.export import export
        from envbuild.operations.lock_references import resolve_lock
        from envbuild.operations.sif_references import find_sif

        selection = Selection(**variant)
        with self._context() as context:
            sif = find_sif(context, lock, selection)
            source = sif or resolve_lock(context, lock, selection, Purpose.SHIP)
            return export(context, source, format, _optional_path(output))

    def image(
        self,
        lock: StrPath,
        *,
        format: str,
        output: StrPath,
        base: str | None = None,
        runtime_prefix: str | None = None,
        build: bool = False,
        tag: str | None = None,
        finish: bool = False,
        layers: bool = False,
        verify: bool = True,
        pyc: bool = True,
        accept_license: Sequence[str] = (),
        **variant: Option,
    ) -> Imaged:
        """Pack a lock as an image, or as the build context of one."""
        from envbuild.operations.image import image
        from envbuild.operations.lock_references import resolve_lock

        with self._context() as context:
            return image(
                context,
                resolve_lock(context, lock, Selection(**variant), Purpose.IMAGE),
                format=format,
                output=_path(output),
                base=base,
                runtime_prefix=runtime_prefix,
                build=build,
                tag=tag,
                finish=finish,
                layers=layers,
                verify=verify,
                pyc=pyc,
                accept_license=_tuple(accept_license),
            )


def _path(path: StrPath) -> Path:
    """Make a caller's path absolute, without resolving its links."""
    if path == "":  # Most likely an unset variable, which must not mean "the default".
        raise BadInput("an option that takes a path is empty")
    return Path(os.path.normpath(os.path.join(_start_of(path), os.path.expanduser(path))))


def _start_of(path: StrPath) -> str:
    """Return the directory at which a relative path starts.

    That is the current one as the shell names it, links and all, since environments keep the name.
    """
    logical = os.environ.get("PWD", "")
    goes_up = ".." in Path(path).parts  # From inside a link, `..` leads to the real parent.
    with suppress(OSError):
        if os.path.isabs(logical) and not goes_up and os.path.samefile(logical, "."):
            return logical
    return "/" if os.path.isabs(path) else os.getcwd()


def _optional_path(path: StrPath | None) -> Path | None:
    return None if path is None else _path(path)


def _tuple(values: Sequence[T]) -> tuple[T, ...]:
    """Accept one string or path where several may be given."""
    return cast("tuple[T, ...]", (values,)) if isinstance(values, str | Path) else tuple(values)


def _words(argv: Sequence[str]) -> list[str]:
    if isinstance(argv, str):
        raise BadInput("the command must be a list of words", hint="use shlex.split")
    return list(argv)
