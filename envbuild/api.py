"""The Python API: one method for each command. Each loads only the code that it needs."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from envbuild.config.selection import Option, Selection
from envbuild.config.site import Site, default_cache
from envbuild.errors import BadInput, CheckFailed, abridge, from_os_error
from envbuild.report import Reporter

if TYPE_CHECKING:
    from envbuild.lock.diff import Change
    from envbuild.lock.stored import StoredLock
    from envbuild.operations.create import Created
    from envbuild.operations.export import Exported
    from envbuild.operations.gc import Collected
    from envbuild.operations.image import Imaged
    from envbuild.operations.import_file import Imported
    from envbuild.operations.job import Job
    from envbuild.operations.listing import ListedRecipe
    from envbuild.operations.lock import Locked
    from envbuild.operations.matrix import Cell
    from envbuild.operations.mirror import Mirrored
    from envbuild.operations.probe import Probed
    from envbuild.operations.rollback import RolledBack
    from envbuild.operations.verify import Verified
    from envbuild.operations.verify_slurm import NodeResult
    from envbuild.prefix import Prefix

P = ParamSpec("P")
T = TypeVar("T")
Where = str | Path


def _command(method: Callable[P, T]) -> Callable[P, T]:
    """Whatever the system refuses reaches the caller as one of envbuild's errors."""

    @wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise from_os_error(error) from error

    return guarded


class Workspace:
    """A directory of recipes and locks. `variant` stands for arch, target, python and cuda."""

    def __init__(
        self,
        directory: Where = ".",
        *,
        channels: Where | None = None,
        root: Where | None = None,
        cache: Where | None = None,
        offline: bool = False,
        reporter: Reporter | None = None,
    ) -> None:
        self.directory = _path(directory)
        if not self.directory.is_dir():
            raise BadInput(f"there is no directory {self.directory}")
        root = os.environ.get("ENVBUILD_ROOT") or None if root is None else root
        self._settings: dict[str, Any] = {
            "directory": self.directory,
            "root": _absolute(root) or self.directory / "envs",
            "cache": _absolute(cache) or default_cache(),
            "channels_file": _absolute(channels),
            "offline": offline,
            "reporter": reporter or Reporter(),
        }
        if channels and not self._settings["channels_file"].is_file():
            raise BadInput(f"there is no channels file {self._settings['channels_file']}")

    @property
    def _site(self) -> Site:
        """A new one for each command, so that edits between two calls are seen."""
        return Site(**self._settings)

    def _lock(self, lock: Where, variant: dict[str, Option], **options: bool) -> StoredLock:
        from envbuild.operations.lock_references import resolve_lock

        return resolve_lock(self._site, lock, Selection(**variant), **options)

    def _prefix(self, env: Where, variant: dict[str, Option]) -> Prefix:
        from envbuild.operations.env_references import resolve_prefix

        return resolve_prefix(self._site, env, Selection(**variant))

    @_command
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
        from envbuild.operations.lock import LockOptions, lock

        moving = () if update is True else _listed(update or ()) or None
        options = LockOptions(source, all_variants, moving, check, portable)
        return lock(self._site, recipes, Selection(**variant), options)

    @_command
    def create(
        self,
        lock: Where | None = None,
        *,
        prefix: Where | None = None,
        foreign: bool = False,
        verify: bool = True,
        pyc: bool = True,
        accept_license: Sequence[str] = (),
        rebuild: bool = False,
        **variant: Option,
    ) -> Created:
        from envbuild.operations.create import CreateOptions, create
        from envbuild.operations.lock_references import default_lock

        site = self._site
        stored = (
            self._lock(lock, variant, may_lock=True)
            if lock is not None
            else default_lock(site, Selection(**variant))
        )
        options = CreateOptions(
            _absolute(prefix), foreign, verify, pyc, _listed(accept_license), rebuild
        )
        return create(site, stored, options)

    @_command
    def command(self, env: Where, argv: Sequence[str], **variant: Option) -> list[str]:
        """The arguments that run `argv` inside the activated environment."""
        from envbuild.activation.run import activated

        prefix = self._prefix(env, variant)
        if not argv:
            raise BadInput("there is no command to run", hint="put it after `--`")
        if not (prefix.path / "activate.sh").is_file():
            raise BadInput(f"{prefix.path} has no activate.sh, so envbuild did not create it")
        return activated(prefix.path, _words(argv))

    @_command
    def run(self, env: Where, argv: Sequence[str], **variant: Option) -> int:
        import subprocess

        code = subprocess.call(self.command(env, argv, **variant))
        return code if code >= 0 else 128 - code

    @_command
    def recipes(self) -> list[ListedRecipe]:
        from envbuild.operations.listing import list_recipes

        return list_recipes(self._site)

    @_command
    def matrix(self, recipe: str, *, source: str | None = None, **variant: Option) -> list[Cell]:
        from envbuild.operations.matrix import matrix

        return matrix(self._site, recipe, Selection(**variant), source)

    @_command
    def why(self, lock: Where, package: str, **variant: Option) -> list[list[str]]:
        from envbuild.lock.why import chains, find_package

        found = self._lock(lock, variant, must_be_fresh=False).lock
        return chains(found, find_package(found, package))

    @_command
    def diff(self, old: Where, new: Where, **variant: Option) -> list[Change]:
        from envbuild.lock.diff import changes

        return changes(
            *(self._lock(lock, variant, must_be_fresh=False).lock for lock in (old, new))
        )

    @_command
    def import_file(
        self,
        file: Where,
        *,
        name: str | None = None,
        port_to: str | None = None,
        force: bool = False,
    ) -> Imported:
        from envbuild.operations.import_file import import_file

        site = self._site
        return import_file(site, site.path(file), name=name, port_to=port_to, force=force)

    @_command
    def probe(self, *, name: str | None = None) -> Probed:
        from envbuild.operations.probe import probe

        return probe(self._site, name)

    @_command
    def verify(
        self, env: Where, *, static: bool = False, runtime: bool = False, **variant: Option
    ) -> Verified:
        from envbuild.operations.verify import Verified, check

        if static and runtime:
            raise BadInput("give at most one of static and runtime; with neither, all checks run")
        site, prefix = self._site, self._prefix(env, variant)
        named = Selection(**variant).values("target")
        target = site.target(named[0]) if named else None
        return Verified(
            str(prefix.path),
            check(site, prefix, static=not runtime, runtime=not static, target=target),
        )

    @_command
    def verify_slurm(self, env: Where, partition: str, **variant: Option) -> list[NodeResult]:
        from envbuild.operations.verify_slurm import verify_slurm

        nodes = verify_slurm(self._site, self._prefix(env, variant), partition)
        if failed := [node.node for node in nodes if node.status == "failed"]:
            raise CheckFailed(f"checks failed on {abridge(failed)}", result=nodes)
        if all(node.status == "skipped" for node in nodes):
            raise CheckFailed(f"no node of {partition} could be checked", result=nodes)
        return nodes

    @_command
    def rollback(self, env: Where, **variant: Option) -> RolledBack:
        from envbuild.operations.env_references import resolve_deployment
        from envbuild.operations.rollback import rollback

        site = self._site
        return rollback(site, resolve_deployment(site, env, Selection(**variant)))

    @_command
    def gc(self, *, keep: int | None = None, dry_run: bool = False) -> Collected:
        from envbuild.operations.gc import gc

        return gc(self._site, keep=keep, dry_run=dry_run)

    @_command
    def mirror(self, *locks: Where, output: Where, **variant: Option) -> Mirrored:
        from envbuild.operations.mirror import mirror

        return mirror(self._site, [self._lock(lock, variant) for lock in locks], _path(output))

    @_command
    def export(
        self, lock: Where, *, format: str, output: Where | None = None, **variant: Option
    ) -> Exported:
        from envbuild.operations.export import export

        return export(self._site, self._lock(lock, variant), format, _absolute(output))

    @_command
    def image(
        self,
        lock: Where,
        *,
        format: str,
        output: Where,
        base: str | None = None,
        runtime_prefix: str | None = None,
        build: bool = False,
        tag: str | None = None,
        verify: bool = True,
        pyc: bool = True,
        accept_license: Sequence[str] = (),
        **variant: Option,
    ) -> Imaged:
        from envbuild.operations.image import image

        return image(
            self._site,
            self._lock(lock, variant),
            format=format,
            output=_path(output),
            base=base,
            runtime_prefix=runtime_prefix,
            build=build,
            tag=tag,
            verify=verify,
            pyc=pyc,
            accept_license=_listed(accept_license),
        )

    @_command
    def job(
        self,
        env: Where,
        argv: Sequence[str],
        *,
        nodes: int = 1,
        gpus_per_node: int | None = None,
        tasks_per_node: int | None = None,
        partition: str | None = None,
        time: str | None = None,
        array: str | None = None,
        mpi: str | None = None,
        stage: Sequence[Where] = (),
        output: Where | None = None,
        submit: bool = False,
        **variant: Option,
    ) -> Job:
        from envbuild.operations.job import job

        return job(
            self._site,
            self._prefix(env, variant),
            _words(argv),
            nodes=nodes,
            gpus_per_node=gpus_per_node,
            tasks_per_node=tasks_per_node,
            partition=partition,
            time=time,
            array=array,
            mpi=mpi,
            stage=[_path(folder) for folder in _listed(stage)],
            output=_absolute(output),
            submit=submit,
        )


def _path(path: Where) -> Path:
    if path == "":  # Most likely an unset variable, which must not mean "the default".
        raise BadInput("an option that takes a path is empty")
    return Path(os.path.abspath(os.path.expanduser(path)))


def _absolute(path: Where | None) -> Path | None:
    return None if path is None else _path(path)


def _listed(values: Sequence[T]) -> tuple[T, ...]:
    return cast("tuple[T, ...]", (values,)) if isinstance(values, str | Path) else tuple(values)


def _words(argv: Sequence[str]) -> list[str]:
    if isinstance(argv, str):
        raise BadInput("the command must be a list of words", hint="use shlex.split")
    return list(argv)
