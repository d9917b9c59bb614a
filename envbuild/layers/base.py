"""The environment under a layer, and how to reach its channels with no workspace."""

import os
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from envbuild.config.channels import Channels, load_channels
from envbuild.config.workspace import bundled_directory
from envbuild.errors import BadInput, Unsatisfiable
from envbuild.install.layout import python_layout
from envbuild.install.options import why_foreign
from envbuild.model.requirements import canonical_name
from envbuild.prefix import FINISH_SCRIPT, SITE_INDEX, Prefix
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.module_trees import deployments_named
from envbuild.util.text import read_text
from envbuild.util.urls import Location


class LayerBase:
    """An environment that a layer can be built on. Any other is refused when this is made."""

    def __init__(self, prefix: Prefix) -> None:
        if not prefix.record_file.exists():
            raise BadInput(f"envbuild did not create {prefix.path}, so it has no lock to build on")
        self.prefix = Prefix(Path(prefix.record.runtime_prefix))
        self.path = self.prefix.path
        if not (self.path.exists() and self.path.samefile(prefix.path)):
            raise BadInput(f"{prefix.path} was built to run at {self.path}, and is not there")
        self.stored = self.prefix.stored_lock
        self._refuse_unusable()

    def _refuse_unusable(self) -> None:
        record = self.prefix.record
        if record.base:
            raise BadInput(
                f"{self.path.parent} is itself a layer",
                hint=f"start from a copy of it: `envbuild extend DIR --from {self.path.parent}`",
            )
        if self.prefix.is_packed:
            raise Unsatisfiable(
                f"{self.path} is a squashfs image, whose files a layer cannot link to",
                hint="ask the site for a target with `install: {format: directory}`",
            )
        if reason := why_foreign(self.stored.stack.target):
            raise Unsatisfiable(f"cannot make a layer here: {reason}", hint="run this on a node")
        if record.skipped and not self.prefix.is_finished:
            raise Unsatisfiable(f"the base is not finished: its owner must run {FINISH_SCRIPT}")

    @cached_property
    def site_packages(self) -> str | None:
        """The path of site-packages, which is the same from the base and from the layer."""
        lock = self.stored.lock
        return python_layout(lock, self.prefix).library if "python" in lock.conda else None

    @cached_property
    def conda_records(self) -> dict[str, dict[str, Any]]:
        return {record["name"]: record for record in self.prefix.conda_records()}

    @cached_property
    def python_files(self) -> list[str]:
        """Every file of each wheel, and of each conda package that has a part in site-packages."""
        files = list(self.prefix.record.pip_files)
        for name, record in self.conda_records.items():
            own = record.get("files", ())
            if name != "python" and any("site-packages/" in path for path in own):
                files += own
        return files

    @cached_property
    def requirements(self) -> dict[str, list[str]]:
        """The requirements that each Python distribution states, by its name."""
        found = distributions(path=[f"{self.path}/{self.site_packages}"])
        return {canonical_name(each.metadata["Name"] or ""): each.requires or [] for each in found}

    def channels(self, stated: Channels) -> Channels:
        """Return the user's channels, with each of the base's at the place that it came from.

        A channel that the user's own files define stays as they say.
        """
        bundled = load_channels([bundled_directory() / "channels.yaml"]).entries
        channels = stated
        for reference, url in self.stored.lock.channels.items():
            name = reference.partition("/")[0]
            if "://" in reference or stated.entries.get(name) != bundled.get(name):
                continue
            if url := self._installed_from(reference) if "${" in url else url:
                channels = channels.with_channel_at(reference, url)
        return channels.inheriting(self._site_index())

    def _site_index(self) -> Location | None:
        """Return the site's Python index, if the base was created with one."""
        if not (file := self.path / SITE_INDEX).exists():
            return None
        index = Location(read_text(file).strip())
        # Where the user lacks the variable for its credentials, `~/.netrc` may have them.
        return Location(index.anonymous) if index.unset_variables else index

    def _installed_from(self, channel: str) -> str:
        """Return a channel's URL from the installed packages, since a portable lock names none."""
        ours = (p.name for p in self.stored.lock.conda.values() if p.channel == channel)
        url = str(self.conda_records.get(next(ours, ""), {}).get("channel", ""))
        return "" if ".invalid" in url else url


def is_same_stack(one: Path, other: Path) -> bool:
    """Whether the two are one prefix, or generations of one variant."""
    first, second = (Path(os.path.realpath(path)) for path in (one, other))
    return first == second or (first.parent == second.parent and _is_generation(second))


def _is_generation(path: Path) -> bool:
    return path in Deployment(path.parent).generations()


def successor(generation: Path, name: str | None, target: str) -> Prefix:
    """Return what is published today in place of a base, which may itself be gone.

    `name` is the module's name by which the base was asked for, if it was.
    """
    named = deployments_named(generation.parents[2], name, Slot.CURRENT) if name else {}
    deployment = named.get(target) or Deployment(generation.parent)
    if current := deployment.current:
        return Prefix(current)
    if Prefix(generation).record_file.exists() and not deployment.history():
        return Prefix(generation)  # It was made with --prefix.
    raise Unsatisfiable(
        f"{name or deployment.name} is no longer published",
        hint="name another base: `envbuild extend BASE DIR --rebase`",
    )
