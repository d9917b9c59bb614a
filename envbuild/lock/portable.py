"""A lock that names no host, so that sites with different mirrors can share it."""

import re
from dataclasses import replace

from envbuild.config.channels import Channels
from envbuild.errors import BadInput
from envbuild.lock.model import PYPI_FILES, PYPI_LAYOUT, Lock, Package


def make_portable(lock: Lock, channels: Channels) -> Lock:
    """Return the lock with a variable in place of each channel's and Python index's address."""
    placeholders = _channel_placeholders(lock, channels)

    def portable(packages: tuple[Package, ...]) -> tuple[Package, ...]:
        return tuple(p._replace(url=_portable_url(p, lock, placeholders)) for p in packages)

    return replace(
        lock,
        portable=True,
        channels=placeholders,
        indexes={},
        packages=portable(lock.packages),
        build_tools={name: portable(tools) for name, tools in lock.build_tools.items()},
    )


def _channel_placeholders(lock: Lock, channels: Channels) -> dict[str, str]:
    """Return a distinct variable for each channel, named as shortly as that allows."""
    placeholders: dict[str, str] = {}
    for reference in lock.channels:
        name = channels.name_of(reference) if "://" in reference else reference
        if name is None:
            raise BadInput(
                f"a portable lock cannot use the channel {reference}, which has no name",
                place=lock.stack.places.get(reference),
                hint="give it a name in channels.yaml, and use that in the recipe",
            )
        options = (
            _placeholder(name.partition("/")[0]),
            _placeholder(name),
            _placeholder(f"{name}_{len(placeholders)}"),
        )
        placeholders[reference] = next(o for o in options if o not in placeholders.values())
    return placeholders


def _placeholder(name: str) -> str:
    return "${ENVBUILD_CHANNEL_" + re.sub(r"[^A-Z0-9]", "_", name.upper()) + "}"


def _portable_url(package: Package, lock: Lock, placeholders: dict[str, str]) -> str:
    if package.manager == "conda":
        tail = "/".join(package.url.split("/")[-2:])
        if package.url != f"{lock.channels[package.channel]}/{tail}":
            raise BadInput(
                f"the lock cannot be portable: {package.channel} serves its files from elsewhere"
            )
        return f"{placeholders[package.channel]}/{tail}"
    filename = package.url.rpartition("/")[2]
    if package.commit or any(filename in text and "://" in text for text in lock.stack.pip.texts):
        return package.url  # The recipe itself names this URL.
    layout = PYPI_LAYOUT.search(package.url)
    return f"{PYPI_FILES}{layout[0] if layout else ''}/{filename}"
