"""Whether an existing lock is among those that the variant options choose."""

from contextlib import suppress

from envbuild.config.selection import Selection
from envbuild.knowledge.platforms import parse_arch
from envbuild.lock.stored import StoredLock


def is_selected(stored: StoredLock, selection: Selection) -> bool:
    stack = stored.stack
    python = None
    with suppress(IndexError):
        python = stored.variant.split("-py")[1].partition("-")[0]
    facts = {"target": stack.target.name, "python": python, "cuda": stack.cuda}
    wanted = {
        key: [
            value.lower().replace("cpu", "none") if key == "cuda" else value
            for value in selection.values(key)
        ]
        for key in facts
    }
    arches = [parse_arch(name) for name in selection.values("arch")]
    return (not arches or stack.target.arch in arches) and all(
        not wanted[key] or facts[key] in wanted[key] for key in facts
    )
