"""Whatever ASE reads. A file is one system, whose frames may differ in everything."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from ase.stress import voigt_6_to_full_3x3_stress

from .. import ase_frames
from ..frames import Floats, Frames, Labels, spread
from . import lammps_files, xyz_files
from .system import CHUNK_ATOMS, Chunk, Reading, System

# Where writers of extended XYZ put labels that ASE does not take for a calculator's results.
LABELS_IN_INFO = ("energy", "free_energy", "virial", "stress")
LABELS_IN_ARRAYS = ("force", "forces", "energies")


def knows_format(name: str) -> bool:
    return name in ase.io.formats.ioformats


def _nine(tensor: Any) -> Floats:
    full = voigt_6_to_full_3x3_stress(tensor) if np.size(tensor) == 6 else tensor
    return spread("a virial or stress", full, 9)[None]


def _tensor_labels(found: dict[str, Any], atom_count: int, reading: Reading) -> Labels:
    size, labels = reading.model.tensor_size, Labels()
    for name in filter(found.__contains__, reading.tensor_labels):
        if reading.atomic:
            labels.atom_tensors = spread(name, found[name], atom_count * size).reshape(-1, size)
        else:
            labels.tensors = spread(name, found[name], size)[None]
    return labels


def _labels(atoms: Atoms, reading: Reading) -> Labels:
    """As stored, so that no constraint has changed them."""
    found = {key.lower(): value for key, value in {**atoms.info, **atoms.arrays}.items()}
    found.update(getattr(atoms.calc, "results", {}))
    if reading.model.tensor_size:
        return _tensor_labels(found, len(atoms), reading)
    labels = Labels()
    # The free energy is the one whose slope the forces are, and the one that dpdata takes.
    if (energy := found.get("free_energy", found.get("energy"))) is not None:
        labels.energies = spread("the energy", energy, 1)
    if (forces := found.get("forces", found.get("force"))) is not None:
        labels.forces = spread("the forces", forces, 3 * len(atoms)).reshape(-1, 3)
    if (energies := found.get("energies")) is not None:
        labels.atom_energies = spread("the atoms' energies", energies, len(atoms))
    if found.get("virial") is not None:
        labels.virials = _nine(found["virial"])
    elif found.get("stress") is not None and (volume := ase_frames.stress_volume(atoms)):
        labels.virials = -volume * _nine(found["stress"])
    return labels


def _images(path: str, file_format: str, reading: Reading) -> Iterator[Atoms]:
    if file_format in ("xyz", "extxyz"):
        yield from xyz_files.read_images(path)
    elif file_format in lammps_files.FORMATS:
        yield from lammps_files.read_images(path, file_format, reading)
    else:
        yield from ase.io.iread(path, None, file_format, do_not_split_by_at_sign=True)


def _read(path: str, file_format: str, reading: Reading) -> Iterator[Chunk]:
    translate = reading.translate(chemical_symbols)
    held: list[tuple[Frames, Labels, Atoms]] = []
    first, atom_count, held_fields = 0, 0, None

    def chunk() -> Chunk:
        frames, labels, images = zip(*held, strict=True)
        return Chunk(Frames.join(frames), Labels.join(labels), first + np.arange(len(held)), images)

    for number, atoms in enumerate(_images(path, file_format, reading)):
        try:
            if not len(atoms):
                raise ValueError("it has no atoms")
            types, vectors = translate(atoms.numbers), ase_frames.periods(atoms)
            frame = ase_frames.make_frame(atoms, types, vectors, reading.model)
            labels = _labels(atoms, reading) if reading.with_labels else Labels()
        except ValueError as error:
            raise ValueError(f"frame {number}: {error}") from error
        fields = [*frame.present(), *labels.present()]
        if held and (fields != held_fields or atom_count >= CHUNK_ATOMS):
            yield chunk()
            held, first, atom_count = [], number, 0
        held.append((frame, labels, atoms))
        atom_count, held_fields = atom_count + len(atoms), fields
    if held:
        yield chunk()


def find(path: str, file_format: str | None, reading: Reading) -> list[System]:
    if not file_format and lammps_files.is_data_file(path):
        file_format = lammps_files.DATA
    try:
        file_format = file_format or ase.io.formats.filetype(path)
    except ase.io.formats.UnknownFileTypeError as error:
        raise ValueError(f"its format is unknown ({error}); give --format") from error
    if not knows_format(file_format):
        raise ValueError("its format is unknown; give --format")
    return [System(path, partial(_read, path, file_format, reading))]
