"""The `image` key of a recipe or a target: what a container holds besides the environment."""

import os
from typing import NamedTuple

from envbuild.model.keys import Origin
from envbuild.util.nodes import Node


class ImageSettings(NamedTuple):
    """`files` pairs a path from the workspace with its place in the image."""

    base: str | None = None
    files: tuple[tuple[str, str], ...] = ()
    run: tuple[str, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()


def merge_image(lower: ImageSettings, upper: ImageSettings) -> ImageSettings:
    """Each key that `upper` states wins."""
    return lower._replace(**{name: value for name, value in upper._asdict().items() if value})


def read_image(node: Node, origin: Origin) -> ImageSettings:
    stated = node.fields(ImageSettings._fields)
    files, labels = (stated[key].mapping() if key in stated else {} for key in ("files", "labels"))
    return ImageSettings(
        base=stated["base"].text().strip() if "base" in stated else None,
        files=tuple(
            (os.path.relpath(origin.folder / source, origin.workspace), place.text())
            for source, place in files.items()
        ),
        run=tuple(item.text() for item in stated["run"].items()) if "run" in stated else (),
        labels=tuple((name, value.text()) for name, value in labels.items()),
    )
