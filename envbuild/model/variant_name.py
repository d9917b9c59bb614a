"""The name of a variant, such as `linux-64-py3.10-cuda11.8`, which also names its directories."""

import re

from envbuild.knowledge.gpus import CPU
from envbuild.util.text_value import TextValue


class VariantName(TextValue):
    """A target's label, the Python if the name has one, and a CUDA version or `CPU`."""

    label: str
    python: str | None
    cuda: str

    def __new__(cls, label: str, python: str | None, cuda: str) -> "VariantName":
        parts = [label, python and f"py{python}", "cpu" if cuda == CPU else f"cuda{cuda}"]
        self = super().__new__(cls, "-".join(part for part in parts if part))
        self.label, self.python, self.cuda = label, python, cuda
        return self

    def __getnewargs__(self) -> tuple[str, str | None, str]:  # type: ignore[override]
        return self.label, self.python, self.cuda

    @classmethod
    def parse(cls, text: str, label: str | None = None) -> "VariantName | None":
        """Split a variant's name, or return None if it is not one.

        Give the target's `label` where it is known, since that may itself end like `-py3`.
        """
        start = re.escape(label) if label else ".+?"
        parts = re.fullmatch(rf"({start})(?:-py([\d.]+))?-(?:cpu|cuda([\d.]+))", text)
        return cls(parts[1], parts[2], parts[3] or CPU) if parts else None
