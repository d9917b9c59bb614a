"""MPI implementations: their conda packages, and the names that sites give them."""

# The interface through which each learns its rank from Slurm.
SLURM_PLUGINS = {"mpich": "pmi2", "mvapich": "pmi2", "impi_rt": "pmi2", "openmpi": "pmix"}
MPI_PACKAGES = tuple(SLURM_PLUGINS)
# These run programs that were built against MPICH.
MPICH_COMPATIBLE = ("mvapich", "impi_rt")

# Sites' names for an implementation, without dashes, underscores and a trailing number.
_IMPLEMENTATIONS = {
    "mpich": "mpich",
    "craympich": "mpich",
    "mvapich": "mvapich",
    "impi": "impi_rt",
    "impirt": "impi_rt",
    "intelmpi": "impi_rt",
    "inteloneapimpi": "impi_rt",
    "openmpi": "openmpi",
    "ompi": "openmpi",
    "hpcx": "openmpi",
    "spectrummpi": "openmpi",
    "smpi": "openmpi",
}


def implementation_named(name: str) -> str | None:
    """Return the one of `MPI_PACKAGES` that a name such as `OpenMPI` or `mvapich2` means."""
    return _IMPLEMENTATIONS.get(
        name.lower().replace("-", "").replace("_", "").rstrip("0123456789.")
    )
