"""The components of Intel oneAPI."""

from typing import NamedTuple


class OneApiComponent(NamedTuple):
    """The variable that holds a component's root, and its conda packages."""

    variable: str
    packages: tuple[str, ...]  # `root: conda` adds the first, unless the recipe names one.


ONEAPI_COMPONENTS = {
    "compiler": OneApiComponent("CMPLR_ROOT", ("dpcpp_linux-64", "dpcpp_impl_linux-64")),
    "mkl": OneApiComponent("MKLROOT", ("mkl-devel", "mkl")),
    "tbb": OneApiComponent("TBBROOT", ("tbb-devel", "tbb")),
    "mpi": OneApiComponent("I_MPI_ROOT", ("impi_rt", "impi-devel")),
    "ccl": OneApiComponent("CCL_ROOT", ("oneccl-devel", "oneccl")),
    "umf": OneApiComponent("UMF_ROOT", ("umf",)),
}
# The compiler and MKL carry the toolkit's version. TBB, MPI and oneCCL share these numbers instead.
_LIBRARY_VERSIONS = {
    "2022.1": "2021.5",
    "2022.2": "2021.6",
    "2022.3": "2021.7",
    "2023.0": "2021.8",
    "2023.1": "2021.9",
    "2023.2": "2021.10",
    "2024.0": "2021.11",
    "2024.1": "2021.12",
    "2024.2": "2021.13",
}


def component_versions(name: str, toolkit: str) -> list[str]:
    """Return the names of a component's directories for a toolkit's version, the best first."""
    if name in ("compiler", "mkl"):
        return [toolkit]
    own = _LIBRARY_VERSIONS.get(".".join(toolkit.split(".")[:2]))
    return [toolkit, *([own] if own else []), "latest"]
