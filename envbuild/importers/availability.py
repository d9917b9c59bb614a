"""What the channels hold for the architecture that a recipe is ported to."""

from collections.abc import Callable
from typing import NamedTuple

from envbuild.importers.conda_spec import accepts
from envbuild.model.specs import CondaSpec


class Offer(NamedTuple):
    version: str
    depends: tuple[str, ...]


# One channel's builds of a package. Opening gives the reason instead, where it cannot be read.
Index = Callable[[str], list[Offer]]
OpenIndex = Callable[[str], Index | str]


class Availability:
    """The builds in some channels. `unread` gives the reason for each that cannot be read."""

    def __init__(self, open_index: OpenIndex, channels: list[str]) -> None:
        opened = {channel: open_index(channel) for channel in dict.fromkeys(channels)}
        self.unread = {name: why for name, why in opened.items() if isinstance(why, str)}
        self._indexes = [index for index in opened.values() if not isinstance(index, str)]

    def offers(self, name: str, condition: str = "") -> list[Offer]:
        found = (offer for index in self._indexes for offer in index(name))
        return [offer for offer in found if accepts(condition, offer.version)]

    def needed_by(self, conditions: dict[str, str]) -> set[str]:
        """Return the names that these packages may bring, in any build, however indirectly."""
        needed: set[str] = set()
        pending = list(conditions)
        while pending:
            name = pending.pop()
            depends = {d for o in self.offers(name, conditions.get(name, "")) for d in o.depends}
            fresh = {CondaSpec.of(spec).name for spec in depends} - needed
            needed |= fresh
            pending += fresh
        return needed
