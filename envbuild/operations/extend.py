"""`envbuild extend`: make a layer, add to it, copy another, or move it to a newer base."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.fetch.cache import Cache
from envbuild.fetch.fetcher import Fetcher
from envbuild.install.seal import Seal
from envbuild.layers import editables, kernel
from envbuild.layers.assembly import Assembly, additions
from envbuild.layers.base import Base
from envbuild.layers.directory import Layer
from envbuild.layers.scripts import rebase_command
from envbuild.layers.solving import LayerSolver, note_base_distributions
from envbuild.layers.wishes import Editable, Wishes
from envbuild.lock.diff import Change, changes
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.install import InstallSettings
from envbuild.operations.build import check_path
from envbuild.operations.context import Context
from envbuild.operations.extend_start import Start, find_start
from envbuild.operations.verify import check
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment
from envbuild.publish.descriptions import latest_stack
from envbuild.report import Reporter
from envbuild.solve.conda.pool import Indexes
from envbuild.util.enums import StrEnum
from envbuild.util.files import digest_of


class ExtendOptions(NamedTuple):
    base: Prefix | None = None
    base_name: str | None = None
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    editables: tuple[Editable, ...] = ()
    remove: tuple[str, ...] = ()
    kernel: str | None = None
    source: Path | None = None
    rebase: bool = False
    verify: bool = True


class ExtendStatus(StrEnum):
    CREATED = "created"
    CHANGED = "changed"
    UNCHANGED = "unchanged"


class Extended(NamedTuple):
    """`prefix` is the layer's directory. `changes` are to its own packages."""

    prefix: str
    base: str
    activate: str
    status: ExtendStatus
    changes: list[Change]
    editables: list[str]
    kernel: str | None


def extend(context: Context, directory: Path, options: ExtendOptions) -> Extended:
    layer, reporter = Layer(directory), context.reporter
    _check_arguments(layer, options, reporter)
    with layer.claimed(reporter):
        old = layer.current
        start = find_start(
            layer, options.base, options.base_name, options.source, rebase=options.rebase
        )
        start = start.asking(options.editables, context.files.channels_file, reporter)
        with _fetcher(context, start) as fetcher:
            wishes, stored = _lock(fetcher, start, options)
            is_unchanged = old is not None and not options.editables and _has(old, wishes, stored)
            if is_unchanged:
                written = kernel.write_kernel(options.kernel, layer) if options.kernel else None
            else:
                written = _build(fetcher, layer, start, wishes, stored, options)
                layer.tidy(reporter, old)
    _advise(reporter, layer, start.base)
    changed = ExtendStatus.CHANGED if old else ExtendStatus.CREATED
    return Extended(
        prefix=str(layer.path),
        base=str(start.base.path),
        activate=str(layer.path / "activate.sh"),
        status=ExtendStatus.UNCHANGED if is_unchanged else changed,
        changes=_own_changes(old, stored.lock, start.base),
        editables=[each.path for each in wishes.editables],
        kernel=str(written) if written else None,
    )


def _check_arguments(layer: Layer, options: ExtendOptions, reporter: Reporter) -> None:
    check_path(layer.path, reporter)
    for parent in Path(os.path.realpath(layer.path)).parents:
        if Prefix(parent).record_file.exists():
            raise BadInput(f"{layer.path} lies inside the environment {parent}")
    for project in options.editables:
        editables.check_project(Path(project.path))
    if options.kernel:
        kernel.refuse_taken(options.kernel, layer)


@contextmanager
def _fetcher(context: Context, start: Start) -> Iterator[Fetcher]:
    """A site may have pointed everybody at a cache that only its admins can write."""
    remembered = start.wishes.channels_file
    files = replace(context.files, channels_file=Path(remembered) if remembered else None)
    channels = start.base.channels(files.channels)
    with tempfile.TemporaryDirectory(prefix="envbuild-cache-") as scratch:
        own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "envbuild")
        caches = [context.fetcher.cache, Cache(own.absolute()), Cache(Path(scratch))]
        cache = next(cache for cache in caches if context.offline or cache.is_writable())
        yield replace(context.fetcher, cache=cache, read_channels=lambda: channels)


def _lock(fetcher: Fetcher, start: Start, options: ExtendOptions) -> tuple[Wishes, StoredLock]:
    base = start.base
    wishes = start.wishes.without(options.remove).adding(options.conda, options.pip)
    if options.kernel and options.kernel not in wishes.kernels:
        wishes = replace(wishes, kernels=(*wishes.kernels, options.kernel))
    unread = [each for each in wishes.editables if each.name not in start.wheels]
    if wishes.editables or options.editables:
        note_base_distributions(fetcher, base)
    wishes = wishes.with_editables(
        editables.described(fetcher, each, base.prefix, base.stored.lock)
        for each in (*unread, *options.editables)
    )
    if start.stored and start.is_solved_for(wishes):
        return wishes, start.stored
    with closing(Indexes(fetcher)) as indexes:
        lock = LayerSolver(indexes, base).solve(wishes, start.stored.lock if start.stored else None)
    return wishes, StoredLock.of(lock)


def _has(generation: Prefix, wishes: Wishes, stored: StoredLock) -> bool:
    is_same = Wishes.read(generation) == wishes and generation.stored_lock.text == stored.text
    return is_same and Seal(generation).is_whole()


def _build(
    fetcher: Fetcher,
    layer: Layer,
    start: Start,
    wishes: Wishes,
    stored: StoredLock,
    options: ExtendOptions,
) -> Path | None:
    """Returns the kernel's directory, which is written before anything is published."""
    digest = digest_of(stored.sha256, wishes.base)
    named = {each.path for each in options.editables}
    reusable = (e.name for e in wishes.editables if e.path not in named and e.name in start.wheels)
    wheels = {name: start.wheels[name] for name in reusable}
    with layer.new_generation(digest, start.base.path) as prefix:
        Assembly(fetcher, start.base, stored, prefix).run(wishes, wheels, layer.current)
        if options.verify:  # The base's imports were proven when it was published.
            hint = "the layer is as it was; to take the packages anyway, add --no-verify"
            check(fetcher.reporter, prefix, runtime=False, hint=hint)
        Seal(prefix).close(digest, InstallSettings(), verified=options.verify)
        return kernel.write_kernel(options.kernel, layer) if options.kernel else None


def _own_changes(old: Prefix | None, lock: Lock, base: Base) -> list[Change]:
    """The earlier base may be gone, so what was the layer's own is told by what it holds."""
    before: list[Package] = []
    if old:
        names = {("conda", record["name"]) for record in old.conda_records()}
        names |= {("pip", name) for name, _ in old.record.pip_files.values()}
        before = [p for p in old.stored_lock.lock.packages if (p.manager, p.name) in names]
    earlier, later = (replace(lock, packages=tuple(p)) for p in (before, additions(lock, base)))
    return changes(earlier, later)


def _advise(reporter: Reporter, layer: Layer, base: Base) -> None:
    published = Deployment(base.path.parent)
    if published.current and base.path not in (published.current, published.staged):
        reporter.notice(f"the base has moved on; to follow it, run: {rebase_command(layer.path)}")
    if reason := latest_stack(base.prefix).end_of_life:
        reporter.warning(f"{base.stored.stack.name} is deprecated: {reason}")
    if published.current and not base.stored.stack.target.install.usage:
        reporter.notice("the site's gc cannot see this layer: ask an admin to `hold` its base")
    active = Path(os.environ.get("ENVBUILD_PREFIX", ""))
    if active.parent == layer.path and active != layer.deployment.current:
        reporter.notice("this shell keeps the layer as it was, until you activate it again")
