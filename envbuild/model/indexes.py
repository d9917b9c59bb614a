"""A recipe's `indexes` key: the one Python index that serves a pip name or pattern."""

from envbuild.model.keys import Origin
from envbuild.util.nodes import Node

# Each pip name or pattern, with the name or URL of its index.
IndexPins = dict[str, str]


def read_index_pins(node: Node, origin: Origin) -> IndexPins:
    return {pattern: index.text().strip() for pattern, index in node.mapping().items()}
