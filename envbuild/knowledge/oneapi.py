"""The components of Intel oneAPI."""

from typing import NamedTuple


class OneApiComponent(NamedTuple):
    variable: str
    packages: tuple[str, ...]  # `root: conda` adds the first, unless the recipe names one.


ONEAPI_COMPONENTS = {
    "compiler": OneApiComponent("CMPLR_ROOT", ("dpcpp_linux-64", "dpcpp_impl_linux-64")),
    "mkl": OneApiComponent("MKLROOT", ("mkl-devel", "mkl")),
    "tbb": OneApiComponent("TBBROOT", ("tbb-devel", "tbb")),
    "mpi": OneApiComponent("I_MPI_ROOT", ("impi_rt", "impi-devel")),
    "ccl": OneApiComponent("CCL_ROOT", ("oneccl-devel", "oneccl")),
}
