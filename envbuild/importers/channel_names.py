"""Writing each channel by the name that channels.yaml has for it."""

import os
import re

from envbuild.config.channels import Channels
from envbuild.errors import BadInput
from envbuild.importers.draft import Draft
from envbuild.model.locations import read_channel_reference
from envbuild.model.specs import SUBDIR
from envbuild.util.nodes import Node
from envbuild.util.urls import Location


def name_channels(draft: Draft, site: Channels, bundled: Channels) -> None:
    """Replace the draft's channel URLs by names.

    A site that points a name at its mirror still means that name by the bundled URL.
    """
    namer = _Namer(draft, site, bundled)
    named = [namer.reference(channel) for channel in draft.channels]
    draft.channels = [name for name in dict.fromkeys(named) if name and name != "nodefaults"]
    draft.refuses_defaults = "nodefaults" in named
    if draft.refuses_defaults:
        draft.note("nodefaults", "dropped", "a recipe uses only the channels that it lists")
    if not draft.channels:
        draft.channels = ["conda-forge" if draft.refuses_defaults else "defaults"]
        draft.note("channels", "note", f"the file names none, so {draft.channels[0]} is used")
    draft.specs = [
        spec.from_channel(namer.reference(spec.channel)) if spec.channel else spec
        for spec in draft.specs
    ]


def report_channels(draft: Draft, site: Channels) -> None:
    """Note each channel that the recipe names and could not be locked from as it is."""
    for reference in dict.fromkeys([*draft.channels, *(s.channel or "" for s in draft.specs)]):
        name = reference.partition("/")[0]
        if reference == "osu/current":
            detail = "its files change under the same URLs: name a release, such as osu/1.9.1"
            draft.note(reference, "note", detail)
        elif re.fullmatch(r"\w[\w.+-]*", name) and name not in site.entries:
            detail = f"channels.yaml lacks it: add `{name}: {{}}` under `channels:`, or its url"
            draft.note(reference, "note", detail)


class _Namer:
    def __init__(self, draft: Draft, site: Channels, bundled: Channels) -> None:
        self._draft = draft
        self._site = site
        self._bundled = bundled

    def reference(self, stated: str) -> str | None:
        draft = self._draft
        typed = draft.without_secrets(stated.strip())
        channel = SUBDIR.sub("", typed.rstrip("/"))
        if channel.startswith("pkgs/"):  # How `conda list` names the parts of defaults.
            channel = self._bundled.resolve("defaults").url.removesuffix("pkgs/main") + channel
        if channel.endswith("pkgs/msys2"):
            draft.note(typed, "dropped", "it serves Windows only")
            return None
        if channel.lower() in (*self._site.entries, "nodefaults"):
            return channel if channel in self._site.entries else channel.lower()
        if name := self._name_of(channel):
            draft.note(typed, "changed", f"written as {name}, its name in channels.yaml")
            return name
        if channel.startswith(("./", "../", "~")):
            path = os.path.abspath(draft.file.parent / os.path.expanduser(channel))
            is_near = path.startswith(f"{draft.workspace}/")
            return os.path.relpath(path, draft.workspace / "recipes") if is_near else path
        try:
            read_channel_reference(Node(channel, draft.place()), draft.workspace)
        except BadInput as error:
            draft.note(typed, "dropped", f"{error.message}; give it a name in channels.yaml")
            return None
        return channel

    def _name_of(self, channel: str) -> str | None:
        if portable := re.fullmatch(
            r"\$\{ENVBUILD_CHANNEL_(\w+?)(?:_([\d_]+|CURRENT))?\}", channel
        ):
            names = (n for n in self._site.entries if re.sub(r"\W", "_", n).upper() == portable[1])
            release = f"/{portable[2].lower().replace('_', '.')}" if portable[2] else ""
            return next((name + release for name in names), None)
        if "://" not in channel or Location(channel).anonymous != channel:
            # A name would lose the credentials, unless the site's entry has its own.
            name = self._site.name_of(channel) if "://" in channel else None
            return name if name and self._site.resolve(name).origin.variables else None
        secure = re.sub("^http:", "https:", channel)
        found = (c.name_of(url) for c in (self._site, self._bundled) for url in (channel, secure))
        return next(filter(None, found), None)
