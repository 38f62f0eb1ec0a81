"""What PyPI's LAMMPS calls as it starts."""

import ctypes
from contextlib import suppress
from importlib import metadata

from .native import PLUGIN_FOLDER

MPI_LIBRARY = "libmpi.so.12"


def load_mpi() -> None:
    """LAMMPS's Python module does not find the mpich wheel's library. The system's comes first."""
    try:
        ctypes.CDLL(MPI_LIBRARY)
    except OSError:
        with suppress(metadata.PackageNotFoundError, OSError):
            for file in metadata.files("mpich") or []:
                if file.name == MPI_LIBRARY:
                    ctypes.CDLL(str(file.locate()))


def prepare() -> str:
    """Returns the folder that LAMMPS puts on LAMMPS_PLUGIN_PATH."""
    # Older wheels hold an MPI of their own, which cannot start beside another.
    if any(need.startswith("mpich") for need in metadata.requires("lammps") or []):
        load_mpi()
    return str(PLUGIN_FOLDER)
