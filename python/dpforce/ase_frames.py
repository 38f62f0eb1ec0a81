"""Between ASE's objects and frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols

from .elements import Translation
from .frames import Floats, Frames, Ints
from .model import Model

PARAMETERS = ("fparam", "aparam", "charge_spin")
# From nine components to Voigt's six, and to their mirror images.
VOIGT, MIRRORED = np.array([0, 4, 8, 5, 2, 1]), np.array([0, 4, 8, 7, 6, 3])


def translate_numbers(type_of: Mapping[str, int]) -> Translation:
    return Translation(chemical_symbols, type_of)


def parameter(atoms: Atoms, name: str) -> Any:
    return atoms.info.get(name, atoms.arrays.get(name))


def periods(atoms: Atoms) -> Floats:
    vectors: Floats = atoms.cell.array * atoms.pbc[:, None]
    if (vectors.any(axis=1) != atoms.pbc).any():
        raise ValueError("the atoms are periodic along a cell vector that is zero")
    return vectors


def make_frame(atoms: Atoms, types: Ints, vectors: Floats, model: Model) -> Frames:
    """Parameters that the model does not take are left out."""
    frames = Frames(np.array([len(types)], np.int32), atoms.positions, types, vectors[None])
    model.add_parameters(
        frames,
        len(types),
        parameter(atoms, "fparam") if model.fparam_count else None,
        parameter(atoms, "aparam") if model.aparam_count else None,
        parameter(atoms, "charge_spin"),
    )
    return frames


def stress_volume(atoms: Atoms) -> float:
    """0 for a cluster, and for a slab or a wire with no third vector: they have no stress."""
    return float(atoms.cell.volume) if atoms.pbc.any() else 0.0


def stresses(virials: Floats, volume: float) -> Floats:
    """From [...][9] to ASE's [...][6], where tension is positive."""
    return (virials.take(VOIGT, axis=-1) + virials.take(MIRRORED, axis=-1)) * (-0.5 / volume)
