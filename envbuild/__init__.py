"""Lock, prove and publish ML software stacks on HPC clusters. See docs/reference/python-api.md.

`__init__.pyi` lists the public names. Each is loaded on first use, so that commands start at once.
"""

from envbuild.version import VERSION

__version__ = VERSION


def __getattr__(name: str) -> object:
    from lazy_loader import attach_stub

    load, _, names = attach_stub(__name__, __file__)
    return [*names, "__version__"] if name == "__all__" else load(name)


def __dir__() -> list[str]:
    from envbuild import __all__

    return sorted({*globals(), *__all__})
