"""LAMMPS's data files and dumps, whose types ASE alone would take for atomic numbers."""

import re
from collections.abc import Iterator
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.data import atomic_numbers

from .system import Reading

DATA = "lammps-data"
FORMATS = DATA, "lammps-dump-text", "lammps-dump-binary"


def _head(path: str) -> bytes:
    with ase.io.formats.open_with_compression(path, "rb") as file:
        return bytes(file.read(4096))


def is_data_file(path: str) -> bool:
    """They have no usual suffix, and ASE takes `.data` for another program's."""
    return bool(re.search(rb"\d\.?\s+xlo\s+xhi", _head(path)))


def _name_types(atoms: Atoms, reading: Reading) -> None:
    """ASE has taken a data file's elements from its masses or its labels, if it has either."""
    types = atoms.arrays["type"]
    if reading.type_map or (not atoms.has("masses") and np.array_equal(atoms.numbers, types)):
        if types.max(initial=0) > len(reading.data_names):
            raise ValueError(f"type {types.max()} has no element; give --type-map")
        atoms.numbers = [atomic_numbers[reading.data_names[number - 1]] for number in types]
    elif atoms.has("masses") and len(set(atoms.numbers) - {0}) < len(set(types)):
        raise ValueError("its masses do not name its elements; give --type-map")


def read_images(path: str, file_format: str, reading: Reading) -> Iterator[Atoms]:
    options: dict[str, Any] = {} if file_format == DATA else {"specorder": list(reading.data_names)}
    if units := re.search(rb"(?:\ALAMMPS data file.* units =|ITEM: UNITS)\s+(\w+)", _head(path)):
        if units[1] == b"lj":
            raise ValueError("it has units lj")
        options["units"] = units[1].decode()
    try:
        for atoms in ase.io.iread(path, None, file_format, do_not_split_by_at_sign=True, **options):
            if file_format == DATA:
                _name_types(atoms, reading)
            elif atoms.calc:  # beside a dump's forces, ASE makes up an energy of 0
                atoms.calc.results.pop("energy", None)
            yield atoms
    except IndexError as error:
        if file_format == DATA:
            raise
        raise ValueError("it is cut off, or a type has no element; give --type-map") from error
