"""Extended XYZ. ASE alone stops at a blank line, and misses a cell that GPUMD calls `lattice`."""

import io
import re
from collections.abc import Iterator
from itertools import islice

from ase import Atoms
from ase.io.extxyz import read_extxyz
from ase.io.formats import open_with_compression

# ASE's spelling of a key, and how its value starts.
KEYS = {"Lattice": r'"\s*[-+.\d]', "Properties": r'"?\w+:', "pbc": '"'}


def _respell(comment: str) -> str:
    for key, value in KEYS.items():
        comment = re.sub(rf"(?i)(?<!\S){key}(?=\s*=\s*{value})", key, comment)
    return comment


def _texts(lines: Iterator[str]) -> Iterator[str]:
    """Each frame's, with any lines after its atoms, such as the vectors of a cell."""
    frame: list[str] = []
    for line in lines:
        if line.strip().isdigit():
            if frame:
                yield "".join(frame)
            frame = [line, _respell(next(lines, "")), *islice(lines, int(line))]
        elif line.strip():
            frame.append(line)
    if frame:
        yield "".join(frame)


def read_images(path: str) -> Iterator[Atoms]:
    with io.TextIOWrapper(open_with_compression(path, "rb"), "utf-8-sig", "replace") as file:
        for text in _texts(file):
            try:
                yield from read_extxyz(io.StringIO(text), slice(None))
            except KeyError as error:
                raise ValueError(f"{error} is not the symbol of an element") from error
