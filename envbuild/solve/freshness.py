"""Whether a lock still meets its recipe and target. It never needs a channel."""

from dataclasses import replace

from envbuild.errors import abridge
from envbuild.lock.stored import StoredLock
from envbuild.model.build import built_from_source
from envbuild.model.keys import changed_keys
from envbuild.model.recipe import StackSettings
from envbuild.model.stack import Stack
from envbuild.model.target import Target


def staleness(stored: StoredLock, stack: Stack) -> list[str]:
    """Return the reasons why the lock does not meet the stack. With none, it is fresh."""
    locked = stored.stack
    reasons = [f"`{key}` has changed" for key in _changed_settings(locked, stack)]
    if stored.source and stored.source not in stack.sources:
        reasons.append(f"it comes from {stored.source}, which `sources` no longer lists")
    if changed := _extras(locked) ^ _extras(stack):  # A lock does not list what extras would need.
        reasons.append(
            f"the extras of {abridge(sorted({name for name, _ in changed}))} have changed"
        )
    if wheels := _unshaped_wheels(stored, stack):
        reasons.append(
            f"it has a wheel of {abridge(wheels)}, which lacks the recipe's build settings"
        )
    if stored.is_torn:
        reasons.append("conda-lock.yml and stack.json come from different runs")
    if not reasons:
        reasons = [f"the recipe names {n}, which the lock lacks" for n in left_out(stored, stack)]
    same_request = all(
        getattr(locked, key) == getattr(stack, key) for key in ("dependencies", "pip", "python")
    )
    if reasons or (stored.is_intact and same_request):
        return reasons
    return package_faults(stored, stack)


def left_out(stored: StoredLock, stack: Stack) -> list[str]:
    """Return the named frameworks that a lock lacks. Only an Open-CE solve can leave one out."""
    named = stack.named_frameworks if stack.opence else ()
    return [name for name in named if name not in stored.lock.frameworks]


def _extras(stack: Stack) -> set[tuple[str, str]]:
    return {(spec.name, extra) for spec in stack.dependencies for extra in spec.extras}


def _unshaped_wheels(stored: StoredLock, stack: Stack) -> list[str]:
    """Return the packages that have build settings, and that the lock takes as wheels."""
    names = sorted(built_from_source(stack.build, stack.pip))
    return [n for n in names if n in stored.lock.pip and not stored.lock.pip[n].needs_build]


def _changed_settings(locked: Stack, stack: Stack) -> list[str]:
    """Return the changed keys that make a lock stale, whatever its packages are."""
    old, new = locked.target, stack.target
    is_same_target = (old.name, old.arch) == (new.name, new.arch)
    accelerators = {(each.accelerator, each.is_named_by_wheels) for each in (locked, stack)}
    is_same_accelerator = len(accelerators) == 1
    key = stack.accelerator.key if stack.accelerator.is_gpu else "cuda"
    return [
        *([] if is_same_target and not changed_keys(Target, old, new) else ["target"]),
        *([] if is_same_accelerator else [key]),
        *(k for k in ("frameworks", "channels") if getattr(locked, k) != getattr(stack, k)),
        *changed_keys(StackSettings, locked, stack),
    ]


def package_faults(stored: StoredLock, stack: Stack) -> list[str]:
    """Return how the lock's packages fail the stack's requests, or go beyond them."""
    from envbuild.solve import closure
    from envbuild.solve.pip.request import PipRequest

    lock = stored.lock
    if faults := [fault for package in lock.packages if (fault := closure.entry_fault(package))]:
        return faults
    # A Python that was asked for once is not needed for that reason any more.
    implied = tuple(s for s in lock.implied if stack.pip or stack.python or s.name != "python")
    lock = replace(lock, implied=implied)
    faults = [*closure.conda_faults(lock, stack), *closure.missing_dependencies(lock)]
    pip_roots: list[str] = []
    if stack.pip and "python" not in lock.conda:
        faults.append("the recipe has pip packages, and the lock has no Python")
    elif stack.pip:
        request = PipRequest(replace(lock, stack=stack))
        faults += request.faults(stored.stack.pip)
        pip_roots = request.locked_roots()
    roots = [spec.name for spec in (*stack.dependencies, *implied)]
    if not faults and (extra := closure.unneeded(lock, roots, pip_roots)):
        faults.append(f"nothing needs {abridge(extra)} any more")
    return faults
