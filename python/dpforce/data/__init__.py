"""Finds the systems in a user's data. Only the reader that a path needs is imported."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import deepmd_layout
from .system import Chunk, Reading, System

__all__ = ["Chunk", "Reading", "System", "blaming", "find_systems"]

# dpdata's readers of these may ignore the elements, the units or the cell that a file gives.
ASE_IN_PLACE_OF = {
    "gpumd/xyz": "extxyz",
    "lmp": "lammps-data",
    "lammps/lmp": "lammps-data",
    "dump": "lammps-dump-text",
    "lammps/dump": "lammps-dump-text",
}


class DataError(ValueError):
    """Its message starts with the data's name."""


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """The readers of other packages fail on a bad file with any kind of exception."""
    try:
        yield
    except (DataError, ImportError, MemoryError):
        raise
    except Exception as error:
        plain = isinstance(error, ValueError | OSError | RuntimeError) and str(error)
        raise DataError(f"{name}: {plain or f'cannot read it ({error!r})'}") from error


def _find(path: str, file_format: str | None, reading: Reading) -> list[System]:
    file, _, group = (path, "", "") if os.path.exists(path) else path.partition("#")
    if not os.path.exists(file):
        raise ValueError("there is no such file or folder")
    if not file_format and (file.endswith(".lmdb") or Path(file, "data.mdb").is_file()):
        file_format = "deepmd/lmdb"
    if not file_format or (file_format.startswith("deepmd") and "lmdb" not in file_format):
        if os.path.isdir(file):
            return deepmd_layout.find_in_folder(Path(file), reading)
        if file_format or file.endswith((".h5", ".hdf5")):
            return deepmd_layout.find_in_hdf5(file, group or "/", reading)
    file_format = ASE_IN_PLACE_OF.get((file_format or "").lower(), file_format)
    if "/" not in (file_format or ""):
        from . import ase_files

        if not file_format or ase_files.knows_format(file_format):
            return ase_files.find(path, file_format, reading)
    from . import dpdata_files

    return dpdata_files.find(path, str(file_format), reading)


def find_systems(path: str, file_format: str | None, reading: Reading) -> list[System]:
    with blaming(path):
        systems = _find(path, file_format, reading)
        if not systems:
            raise ValueError("it holds no system: in DeePMD-kit's data, each has a file type.raw")
        return systems
