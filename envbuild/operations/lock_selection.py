"""Which locks a command means. Every command that takes a recipe's name asks here."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Purpose, Selection, named_targets, select
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, Unsatisfiable, abridge, suggest
from envbuild.install.options import can_run
from envbuild.knowledge.accelerators import CPU_ONLY
from envbuild.knowledge.platforms import SUBDIRS, parse_arch
from envbuild.lock.stored import StoredLock
from envbuild.model.names import VariantName
from envbuild.model.recipe import Recipe
from envbuild.model.target import Target
from envbuild.model.variant import Variant
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories, find_lock
from envbuild.operations.stale_locks import locked_variant, why_unlisted

_MAY_LOCK = (Purpose.LOCK, Purpose.CREATE, Purpose.CREATE_FOREIGN)


class MeantVariants(NamedTuple):
    """The variants to work on, and the lock directories that are no variant of the recipe now.

    `unlisted` gives the reason for each that the recipe has dropped. `targetless` gives the name
    of each one's target, which the workspace lacks.
    """

    variants: list[Variant]
    unlisted: dict[Path, str]
    targetless: dict[Path, str]


def meant_variants(
    context: Context, recipe: Recipe, selection: Selection, purpose: Purpose, *, every: bool = False
) -> MeantVariants:
    """Return what a recipe's name stands for. `every` adds the variants that have no lock."""
    files = context.files
    reporter = context.reporter if purpose is Purpose.LOCK else None
    if reporter:
        _warn_of_unknown_targets(context, recipe)
    locked = _locked_variants(files, recipe)
    labelled = {each.target.label: each.target for each in locked.variants}
    known = [files.targets.get(label, target) for label, target in labelled.items()]
    if selection.names_a_target:
        if purpose in _MAY_LOCK and not selection.target:
            _warn_of_generic_lock(context, recipe, known)
        return MeantVariants(
            select(files, recipe, selection, every=every, reporter=reporter), {}, {}
        )
    if locked.targetless and not known and not files.default_target:
        directory, name = next(iter(locked.targetless.items()))
        raise lost_target(directory, name)
    if purpose is not Purpose.LOCK or not known:
        targets = usual_targets(files, recipe.name, known, purpose)
        asked = select(files, recipe, selection, every=every, reporter=reporter, targets=targets)
        return locked._replace(variants=asked)
    if every or selection.python or selection.accelerators:
        asked = _within(context, recipe, selection, known, locked, every=every)
    else:
        asked = []
    if selection.python or selection.accelerators:
        return MeantVariants(asked, {}, {})
    kept = [each for target in known for each in _as_locked(files, recipe, target, locked)]
    return locked._replace(variants=[*asked, *kept])


def meant_variant(
    context: Context, recipe: Recipe, selection: Selection, purpose: Purpose
) -> Variant:
    """Return the variant for a command that takes only one."""
    return only_variant(meant_variants(context, recipe, selection, purpose).variants)


def only_variant(variants: Sequence[Variant]) -> Variant:
    if len(variants) > 1:
        raise BadInput("this command takes one variant", hint="give each variant option once")
    return variants[0]


def usual_targets(
    files: WorkspaceFiles, name: str, known: Sequence[Target], purpose: Purpose
) -> list[Target]:
    """Choose the target of a command that names none. An empty list stands for a generic one.

    `known` are those for which the recipe `name` is locked, or published.
    """
    default = files.default_target
    if default and (not known or default.name in [target.name for target in known]):
        return [default]
    if not known:
        if len(own := files.own_targets) > 1:
            raise BadInput(
                f"{name} has no lock yet, and the workspace has several targets: {_labels(own)}",
                hint="choose with --target, or name the usual one as `default:` in targets.yaml",
            )
        return own
    runnable = [target for target in known if can_run(target)]
    takes_any = purpose is Purpose.CREATE_FOREIGN or (
        purpose is not Purpose.CREATE and len(known) == 1
    )
    if len(fitting := list(known) if takes_any else runnable) == 1:
        return fitting
    hint = "choose with " + " or ".join(map(_option, (fitting or known)[:6]))
    if fitting or purpose is not Purpose.CREATE:
        raise BadInput(f"{name} exists for several targets: {_labels(fitting or known)}", hint=hint)
    raise BadInput(
        f"{name} is locked only for {_labels(known)}, which this host cannot run",
        hint="run this on such a node, pass --foreign to install it from here, "
        "or lock it for another --target or --arch",
    )


def is_selected(stored: StoredLock, selection: Selection) -> bool:
    """Return whether an existing lock is among those that the variant options choose."""
    stack = stored.stack
    facts: list[tuple[object, Sequence[object]]] = [
        (stack.target.arch, [parse_arch(name) for name in selection.values("arch")]),
        (stack.target.name, selection.values("target")),
        (stored.python, selection.values("python")),
        (stack.accelerator, selection.accelerators),
    ]
    return all(not wanted or fact in wanted for fact, wanted in facts)


def lost_target(directory: Path, name: str) -> BadInput:
    return BadInput(
        f"{directory} is for the target {name}, which no longer exists",
        hint="restore the target in targets.yaml, or remove that lock",
    )


def _locked_variants(files: WorkspaceFiles, recipe: Recipe) -> MeantVariants:
    """Return the variant of each lock that the recipe has."""
    found = MeantVariants([], {}, {})
    generic = {subdir: Target(arch=arch) for arch, subdir in SUBDIRS.items()}
    for directory in all_lock_directories(files, recipe.name):
        stored = None
        with suppress(BadInput):  # Whoever uses the lock reports or mends it.
            stored = StoredLock.read(directory)
        name = VariantName.parse(directory.name, stored.stack.target.label if stored else None)
        if name is None:  # A copy, which `lock --check` reports.
            continue
        target = files.targets.get(name.label) or generic.get(name.label)
        if target is None:
            found.targetless[directory] = name.label
            continue
        variant = locked_variant(recipe, target, name, stored.stack if stored else None)
        if reason := why_unlisted(variant):
            found.unlisted[directory] = reason
        if not recipe.arch or target.arch in recipe.arch:
            found.variants.append(variant)
    return found


def _as_locked(
    files: WorkspaceFiles, recipe: Recipe, target: Target, locked: MeantVariants
) -> list[Variant]:
    """Return a target's locked variants. Its default one succeeds any that the recipe dropped."""
    own = [each for each in locked.variants if each.target.label == target.label]
    kept = [each for each in own if not why_unlisted(each)]
    if len(kept) == len(own) > 1:
        return kept
    (usual,) = select(files, recipe, Selection(), targets=[target])
    if len(own) > len(kept):
        successors = [_successor(each, usual) for each in own if each not in kept]
        return [*kept, *successors]
    # An only lock that was made with no options is made so again: what was left open stays open.
    with suppress(BadInput):
        if usual.is_open or usual.python is None:
            return [usual] if find_lock(files, usual) else kept
    return kept


def _successor(dropped: Variant, usual: Variant) -> Variant:
    """Keep the Python or the accelerator of a dropped variant, if the recipe still has it."""
    if dropped.is_named_by_wheels:  # Its wheels name the next one too.
        dropped = dropped._replace(accelerator=None)
    alike = (dropped._replace(python=usual.python), dropped._replace(accelerator=usual.accelerator))
    return next((each for each in alike if not why_unlisted(each)), usual)


def _within(
    context: Context,
    recipe: Recipe,
    selection: Selection,
    known: list[Target],
    locked: MeantVariants,
    *,
    every: bool,
) -> list[Variant]:
    """Apply --python, --all and the accelerator's options to each locked target that they fit."""
    files, variants, misfits = context.files, [], []
    groups = [[target] for target in known]
    if every and (files.default_target or not any(target.name for target in known)):
        groups.append(named_targets(files, selection))
    for targets in groups:
        try:
            variants += select(
                files, recipe, selection, every=every, reporter=context.reporter, targets=targets
            )
        except Unsatisfiable as misfit:
            misfits.append(misfit)
    if not variants:
        raise misfits[0]
    for error in misfits:
        context.reporter.notice(f"skipped: {error.message}")
    if every:
        return variants
    chosen = []
    for each in variants:
        is_usable = each.target.gpus != () or each.accelerator in (None, CPU_ONLY)
        chosen += _locked_alike(files, each, selection, locked) or [each] * is_usable
    return chosen or variants


def _locked_alike(
    files: WorkspaceFiles, asked: Variant, selection: Selection, locked: MeantVariants
) -> list[Variant]:
    """Return the locked variants that differ from `asked` only in what no option has named."""
    alike = [
        each
        for each in locked.variants
        if each.target.label == asked.target.label
        and (not selection.python or each.python == asked.python)
        and (not selection.accelerators or each.accelerator == asked.accelerator)
        and not why_unlisted(each)
    ]
    with suppress(BadInput):  # What was left open stays open.
        if len(alike) == 1 and asked.is_open and find_lock(files, asked):
            return [asked]
    return alike


def _warn_of_unknown_targets(context: Context, recipe: Recipe) -> None:
    named = {name for when in recipe.conditions for name in when.get("target", ())}
    for name in sorted(named - set(SUBDIRS.values())):
        if name not in context.files.targets:
            hint = suggest(name, context.files.targets)
            context.reporter.warning(f"`when` names {name}, which is no target: {hint}")


def _warn_of_generic_lock(context: Context, recipe: Recipe, known: list[Target]) -> None:
    if known and all(target.name for target in known):
        context.reporter.warning(
            f"{recipe.name} is locked only for named targets ({_labels(known)}), and --arch asks "
            "for a generic one; use --target for theirs"
        )


def _labels(targets: Sequence[Target]) -> str:
    return abridge((target.label for target in targets), 20)


def _option(target: Target) -> str:
    return f"--target {target.name}" if target.name else f"--arch {target.arch}"
