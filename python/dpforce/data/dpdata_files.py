"""Whatever dpdata reads. It groups a file's frames by formula, and each group is a system."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import dpdata
import numpy as np
from dpdata.format import Format

from .system import Chunk, Reading, System, even_chunks

DEEPMD_NAMES = {
    "coords": "coord",
    "cells": "box",
    "energies": "energy",
    "forces": "force",
    "virials": "virial",
}


def _read(data: dict[str, Any], reading: Reading) -> Iterator[Chunk]:
    arrays = {DEEPMD_NAMES.get(name, name): values for name, values in data.items()}
    if data.get("nopbc"):
        del arrays["box"]
    names = data["atom_names"]
    if all(re.fullmatch(r"type_\d+", name, re.IGNORECASE) for name in names):
        indices = np.array([int(name[len("type_") :]) for name in names])[data["atom_types"]]
        types = reading.types_of(indices, [])
    else:
        types = reading.translate(names)(np.asarray(data["atom_types"]))
    every_frame = np.broadcast_to(types, (len(data["coords"]), len(types)))
    return even_chunks(arrays, every_frame, 0, reading)


def find(path: str, file_format: str, reading: Reading) -> list[System]:
    reader = Format.get_formats().get(file_format.lower())
    if reader is None:
        raise ValueError(f"{file_format} is a format of neither ASE nor dpdata")

    def has(method: str) -> bool:
        return getattr(reader, method) is not getattr(Format, method)

    labeled = has("from_labeled_system") and (reading.with_labels or not has("from_system"))
    if has("from_multi_systems"):
        groups = dpdata.MultiSystems.from_file(path, file_format, labeled=labeled).systems
        named = {f"{path}/{formula}": group for formula, group in groups.items()}
    else:
        named = {path: (dpdata.LabeledSystem if labeled else dpdata.System)(path, fmt=file_format)}
    return [
        System(name, partial(_read, group.data, reading), len(group), same_atoms=True)
        for name, group in named.items()
        if len(group)
    ]
