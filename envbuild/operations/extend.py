"""`envbuild extend`: make a layer, add to it, copy another, or move it to a newer base."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, Unsatisfiable
from envbuild.fetch.cache import Cache
from envbuild.fetch.fetcher import Fetcher
from envbuild.install.manifest import Manifest
from envbuild.install.plan import added_packages
from envbuild.layers import editables, kernel
from envbuild.layers.base import LayerBase, is_same_stack, successor
from envbuild.layers.directory import Layer
from envbuild.layers.installer import LayerContents, LayerInstaller
from envbuild.layers.requested import Additions, Editable, LayerRequest
from envbuild.layers.scripts import rebase_command
from envbuild.layers.solving import LayerSolver, note_base_distributions
from envbuild.layers.unlocked_packages import stranded_packages
from envbuild.lock.diff import Change, changes
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.requirements import PipLine
from envbuild.model.specs import CondaSpec
from envbuild.model.target import InstallSettings
from envbuild.operations.build import check_path
from envbuild.operations.context import Context
from envbuild.operations.environment_checks import check
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment
from envbuild.publish.descriptions import latest_stack
from envbuild.report import Reporter
from envbuild.solve.conda.pool import Indexes
from envbuild.util.credentials import note_files
from envbuild.util.enums import StrEnum
from envbuild.util.files import digest_of
from envbuild.verify.facts import Known


class ExtendOptions(NamedTuple):
    # The base that the user named, and the module's name by which they did, if any.
    base: Prefix | None = None
    base_name: str | None = None
    added: Additions = Additions()
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    editables: tuple[Editable, ...] = ()
    remove: tuple[str, ...] = ()
    kernel: str | None = None
    # The layer to copy.
    source: Path | None = None
    rebase: bool = False
    verify: bool = True


class ExtendStatus(StrEnum):
    CREATED = "created"
    CHANGED = "changed"
    UNCHANGED = "unchanged"


class Extended(NamedTuple):
    """The result of `extend`.

    `prefix` is the layer's directory, and `changes` are to its packages.
    """

    prefix: str
    base: str
    activate: str
    status: ExtendStatus
    changes: list[Change]
    editables: list[str]
    kernel: str | None


class _StartingPoint(NamedTuple):
    """The generation that is changed or copied, if any, and its request moved onto `base`."""

    base: LayerBase
    request: LayerRequest
    origin: Prefix | None


def extend(context: Context, directory: Path, options: ExtendOptions) -> Extended:
    """Bring the layer at `directory` to what it was asked for so far, changed by `options`."""
    if options.conda or options.pip or options.editables:
        specs = tuple(map(CondaSpec.of, options.conda))
        added = Additions(specs, tuple(map(PipLine, options.pip)), options.editables)
        options = options._replace(added=added)
    layer, reporter = Layer(directory), context.reporter
    _check_arguments(layer, options, reporter)
    with layer.claimed(reporter):
        old = layer.current
        start = _find_start(layer, options, context.files.channels_file)
        with _users_fetcher(context, start) as fetcher:
            contents = _solve(fetcher, start, options)
            _warn_of_stranded(reporter, layer)
            if old and not options.added.editables and _already_has(old, contents):
                status = ExtendStatus.UNCHANGED
            else:
                status = ExtendStatus.CHANGED if old else ExtendStatus.CREATED
                _install(fetcher, layer, contents, verify=options.verify)
                layer.tidy(reporter, old)
        _register(reporter, layer, start.base)
        written = kernel.write_kernel(options.kernel, layer) if options.kernel else None
    _advise(reporter, layer, start.base)
    return Extended(
        prefix=str(layer.path),
        base=str(start.base.path),
        activate=str(layer.path / "activate.sh"),
        status=status,
        changes=_own_changes(old, contents.stored.lock, start.base),
        editables=[project.path for project in contents.request.editables],
        kernel=str(written) if written else None,
    )


def _check_arguments(layer: Layer, options: ExtendOptions, reporter: Reporter) -> None:
    if not (options.base or options.source or layer.usage.is_dir()):
        raise _not_a_layer(layer)
    check_path(layer.path, reporter)
    for parent in Path(os.path.realpath(layer.path)).parents:
        if Prefix(parent).record_file.exists():
            raise BadInput(f"{layer.path} lies inside the environment {parent}")
    for project in options.added.editables:
        editables.check_project(Path(project.path))
    if options.kernel:
        kernel.check_kernel(options.kernel, layer)


def _not_a_layer(layer: Layer) -> BadInput:
    return BadInput(f"{layer.path} is not a layer", hint="make one: `envbuild extend BASE DIR`")


def _find_start(layer: Layer, options: ExtendOptions, channels_file: Path | None) -> _StartingPoint:
    """Choose the generation to start from, and the base to build on."""
    origin = _current_of(options.source) if options.source else layer.current
    request = LayerRequest.read(origin) if origin else LayerRequest(base="")
    if options.base and (origin is None or options.rebase or options.source):
        base, request = LayerBase(options.base), replace(request, base_name=options.base_name)
    elif origin is None:
        raise _not_a_layer(layer)
    elif options.rebase:
        label = origin.stored_lock.stack.target.label
        base = LayerBase(successor(Path(request.base), request.base_name, label))
    else:
        base = _own_base(layer, request, options)
    file = channels_file or request.channels_file
    request = replace(
        request,
        base=str(base.path),
        base_sha256=base.stored.sha256,
        channels_file=str(file) if file and (channels_file or os.access(file, os.R_OK)) else None,
    )
    return _StartingPoint(base, request, origin)


def _current_of(source: Path) -> Prefix:
    if (current := Layer(source).current) is None:
        raise BadInput(f"{source} is not a layer, or you may not read it")
    return current


def _own_base(layer: Layer, request: LayerRequest, options: ExtendOptions) -> LayerBase:
    """Return the base that the layer is built on. Only --rebase moves it, whatever is published."""
    own = Prefix(Path(request.base))
    if options.base and not is_same_stack(own.path, options.base.path):
        raise BadInput(
            f"{layer.path} is built on {own.path}, not on {options.base.path}",
            hint="add --rebase to move it there",
        )
    if not own.record_file.exists() or own.stored_lock.sha256 != request.base_sha256:
        raise Unsatisfiable(
            f"the layer's base, {own.path}, is gone or was replaced",
            hint="add --rebase" if options.source else f"run `{rebase_command(layer.path)}`",
        )
    return LayerBase(own)


@contextmanager
def _users_fetcher(context: Context, start: _StartingPoint) -> Iterator[Fetcher]:
    """Yield a fetcher with the base's channels, and a cache that this user can write.

    A site may have pointed everybody at a cache that only its admins can write.
    """
    remembered = start.request.channels_file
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


def _solve(fetcher: Fetcher, start: _StartingPoint, options: ExtendOptions) -> LayerContents:
    """Apply the options to the request, and solve it unless the earlier lock still serves."""
    base, origin, added = start.base, start.origin, options.added
    request = start.request.without(options.remove).adding(added.conda, added.pip)
    if options.kernel and options.kernel not in request.kernels:
        request = replace(request, kernels=(*request.kernels, options.kernel))
    if request.editables or added.editables:
        note_base_distributions(fetcher, base)
    named = [editables.with_metadata(fetcher, project, base) for project in added.editables]
    request = _without_lost_projects(fetcher, request.with_editables(named))
    unnamed = [project for project in request.editables if project not in named]
    earlier = LayerRequest.read(origin) if origin else None
    wheels = {}
    if origin and earlier and earlier.has_base_of(request):
        wheels = {project.name: editables.wheel_directory(origin, project) for project in unnamed}
    else:  # What a project needs may differ on the new base's Python.
        renewed = [editables.with_metadata(fetcher, project, base) for project in unnamed]
        request = request.with_editables(renewed)
    if origin and earlier and earlier.covers(request) and not options.remove:
        return LayerContents(base, request, origin.stored_lock, wheels)
    with closing(Indexes(fetcher)) as indexes:
        previous = origin.stored_lock.lock if origin else None
        lock = LayerSolver(indexes, base).solve(request, previous)
    return LayerContents(base, request, StoredLock.of(lock), wheels)


def _without_lost_projects(fetcher: Fetcher, request: LayerRequest) -> LayerRequest:
    """Drop the editable projects whose directories this user cannot read, with a warning."""
    kept = tuple(each for each in request.editables if os.path.isdir(each.path))
    for each in request.editables:
        if each not in kept:
            fetcher.reporter.warning(
                f"{each.name} is left out, since you cannot read {each.path}; name a copy with -e"
            )
    return replace(request, editables=kept)


def _warn_of_stranded(reporter: Reporter, layer: Layer) -> None:
    generations = [Prefix(path) for path in layer.deployment.generations()]
    whole = [generation for generation in generations if Manifest(generation).exists]
    for earlier, later in pairwise(whole):
        if layer.current and (lost := stranded_packages(earlier, later, layer.current)):
            reporter.warning(
                f"pip put {' '.join(lost)} in an earlier state of the layer, from a shell that "
                "was not activated again: activate the layer, and install that once more"
            )


def _already_has(generation: Prefix, contents: LayerContents) -> bool:
    return (
        LayerRequest.read(generation) == contents.request
        and generation.stored_lock.text == contents.stored.text
        and Manifest(generation).is_undamaged()
    )


def _install(fetcher: Fetcher, layer: Layer, contents: LayerContents, *, verify: bool) -> None:
    """Fill and check a new generation, and make it the layer's current one."""
    digest = digest_of(contents.stored.sha256, contents.request.base)
    with layer.new_generation(digest, contents.base.path) as prefix:
        contents.request.save(prefix)
        installer = LayerInstaller(fetcher, contents, prefix, layer.current, verify=verify)
        installer.run()
        if verify:
            hint = "the layer is as it was; to take the packages anyway, add --no-verify"
            check(fetcher.reporter, prefix, hint=hint, known=Known([fetcher.cache]))
        Manifest(prefix).write(digest, InstallSettings(), verified=verify)
        installer.carry_users_files()


def _register(reporter: Reporter, layer: Layer, base: LayerBase) -> None:
    if not layer.register(base.path) and Deployment(base.path.parent).current:
        reporter.notice("the site's gc cannot see this layer: ask an admin to `hold` its base")


def _own_changes(old: Prefix | None, lock: Lock, base: LayerBase) -> list[Change]:
    """Return the changes to the layer's own packages.

    The earlier base may be gone, so the old generation's own packages are told by its files.
    """
    before: list[Package] = []
    if old:
        names = {("conda", record["name"]) for record in old.conda_records()}
        names |= {("pip", name) for name, _ in old.record.pip_files.values()}
        before = [p for p in old.stored_lock.lock.packages if (p.manager, p.name) in names]
    after = added_packages(lock, base.stored.lock)
    return changes(replace(lock, packages=tuple(before)), replace(lock, packages=tuple(after)))


def _advise(reporter: Reporter, layer: Layer, base: LayerBase) -> None:
    """Say if the base has moved on or is deprecated, or this shell has the old generation."""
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
