"""Print one MPI rank and its job's size. It runs on the environment's Python, 3.6 or later."""

import ctypes
import importlib
import os
import sys

MPICH_COMM_WORLD = 0x44000000


def report(rank: int, size: int) -> None:
    # One write, so that the ranks' lines do not mix.
    os.write(1, f"<rank {rank} of {size}>\n".encode())


def through_horovod(module: str) -> None:
    horovod = importlib.import_module(module)
    if not horovod.mpi_built():
        print("<nothing to probe>")
        return
    horovod.init()
    report(horovod.rank(), horovod.size())
    horovod.shutdown()


def through_mpi4py() -> None:
    world = importlib.import_module("mpi4py.MPI").COMM_WORLD
    report(world.Get_rank(), world.Get_size())


def through_library(path: str) -> None:
    mpi = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    # Open MPI's communicators are addresses. MPICH and its relatives use numbers.
    world = getattr(mpi, "ompi_mpi_comm_world", MPICH_COMM_WORLD)
    rank, size = ctypes.c_int(), ctypes.c_int()
    mpi.MPI_Init(None, None)
    mpi.MPI_Comm_rank(world, ctypes.byref(rank))
    mpi.MPI_Comm_size(world, ctypes.byref(size))
    mpi.MPI_Barrier(world)
    report(rank.value, size.value)
    mpi.MPI_Finalize()


binding = sys.argv[1]
if binding.startswith("horovod."):
    through_horovod(binding)
elif binding == "mpi4py":
    through_mpi4py()
else:
    through_library(binding)
