"""`envbuild extend`: make a layer, add to it, copy another, or move it to a newer base."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.fetch.cache import Cache
from envbuild.fetch.fetcher import Fetcher
from envbuild.install.seal import Seal
from envbuild.layers import editables, kernel
from envbuild.layers.assembly import Assembly, additions
from envbuild.layers.base import Base
from envbuild.layers.by_hand import stranded
from envbuild.layers.directory import Layer
from envbuild.layers.scripts import rebase_command
from envbuild.layers.wishes import Wishes
from envbuild.lock.diff import Change, changes
from envbuild.lock.model import Lock, Package
from envbuild.model.target import InstallSettings
from envbuild.operations.build import check_path
from envbuild.operations.context import Context
from envbuild.operations.extend_plan import (
    ExtendOptions,
    Plan,
    Start,
    find_start,
    make_plan,
    not_a_layer,
)
from envbuild.operations.verify import check
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment
from envbuild.publish.descriptions import latest_stack
from envbuild.report import Reporter
from envbuild.util.credentials import note_files
from envbuild.util.enums import StrEnum
from envbuild.util.files import digest_of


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
        start = find_start(layer, options, context.files.channels_file)
        with _fetcher(context, start) as fetcher:
            plan = make_plan(fetcher, start, options)
            _warn_of_stranded(reporter, layer)
            if old and not options.editables and _holds(old, plan):
                status = ExtendStatus.UNCHANGED
            else:
                status = ExtendStatus.CHANGED if old else ExtendStatus.CREATED
                _build(fetcher, layer, plan, verify=options.verify)
                layer.tidy(reporter, old)
        _register(reporter, layer, plan.base)
        written = kernel.write_kernel(options.kernel, layer) if options.kernel else None
    _advise(reporter, layer, plan.base)
    return Extended(
        prefix=str(layer.path),
        base=str(plan.base.path),
        activate=str(layer.path / "activate.sh"),
        status=status,
        changes=_own_changes(old, plan.stored.lock, plan.base),
        editables=[each.path for each in plan.wishes.editables],
        kernel=str(written) if written else None,
    )


def _check_arguments(layer: Layer, options: ExtendOptions, reporter: Reporter) -> None:
    if not (options.base or options.source or layer.usage.is_dir()):
        raise not_a_layer(layer)
    check_path(layer.path, reporter)
    for parent in Path(os.path.realpath(layer.path)).parents:
        if Prefix(parent).record_file.exists():
            raise BadInput(f"{layer.path} lies inside the environment {parent}")
    for project in options.editables:
        editables.check_project(Path(project.path))
    if options.kernel:
        kernel.check_kernel(options.kernel, layer)


@contextmanager
def _fetcher(context: Context, start: Start) -> Iterator[Fetcher]:
    """A site may have pointed everybody at a cache that only its admins can write."""
    remembered = start.wishes.channels_file
    files = replace(context.files, channels_file=Path(remembered) if remembered else None)
    note_files(filter(None, [files.channels_file]))
    channels = start.base.channels(files.channels)
    usual = context.fetcher.cache
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "envbuild")
    with tempfile.TemporaryDirectory(prefix="envbuild-cache-") as scratch:
        if context.offline and not home.is_dir():
            cache = usual  # Nothing was ever downloaded to another.
        else:
            caches = (usual, Cache(home.absolute()), Cache(Path(scratch)))
            cache = next(cache for cache in caches if cache.is_writable())
        yield replace(context.fetcher, cache=cache, read_channels=lambda: channels)


def _warn_of_stranded(reporter: Reporter, layer: Layer) -> None:
    generations = [Prefix(path) for path in layer.deployment.generations()]
    whole = [generation for generation in generations if Seal(generation).exists]
    for earlier, successor in pairwise(whole):
        if layer.current and (lost := stranded(earlier, successor, layer.current)):
            reporter.warning(
                f"pip put {' '.join(lost)} in an earlier state of the layer, from a shell that "
                "was not activated again: activate the layer, and install that once more"
            )


def _holds(generation: Prefix, plan: Plan) -> bool:
    return (
        Wishes.read(generation) == plan.wishes
        and generation.stored_lock.text == plan.stored.text
        and Seal(generation).is_whole()
    )


def _build(fetcher: Fetcher, layer: Layer, plan: Plan, *, verify: bool) -> None:
    digest = digest_of(plan.stored.sha256, plan.wishes.base)
    with layer.new_generation(digest, plan.base.path) as prefix:
        assembly = Assembly(fetcher, plan.base, plan.stored, prefix)
        assembly.run(plan.wishes, plan.wheels, layer.current)
        if verify:  # The base's imports were proven when it was published.
            hint = "the layer is as it was; to take the packages anyway, add --no-verify"
            check(fetcher.reporter, prefix, runtime=False, hint=hint)
        Seal(prefix).close(digest, InstallSettings(), verified=verify)
        assembly.add_owners_files()


def _register(reporter: Reporter, layer: Layer, base: Base) -> None:
    if not layer.register(base.path) and Deployment(base.path.parent).current:
        reporter.notice("the site's gc cannot see this layer: ask an admin to `hold` its base")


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
    active = Path(os.environ.get("ENVBUILD_PREFIX", ""))
    if active.parent == layer.path and active != layer.deployment.current:
        reporter.notice(
            "this shell keeps the layer as it was: activate it again before `pip install`"
        )
