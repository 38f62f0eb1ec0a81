"""Makes ASE's objects from frames and their results."""

from collections.abc import Iterator, Sequence

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from .. import ase_frames
from ..frames import PADDING, Frames, Results
from .ase_files import LABELS_IN_ARRAYS, LABELS_IN_INFO
from .system import Chunk


def _new_image(frame: Frames, names: Sequence[str]) -> Atoms:
    vectors = frame.vectors[0]
    symbols = [names[kind] for kind in frame.types]
    atoms = Atoms(symbols, frame.positions, cell=vectors, pbc=vectors.any(axis=1))
    for name in ("fparam", "charge_spin"):
        if (values := getattr(frame, name)) is not None:
            atoms.info[name] = values[0]
    if frame.aparam is not None:
        atoms.new_array("aparam", frame.aparam)
    return atoms


def _without_labels(atoms: Atoms) -> Atoms:
    for entries, labels in ((atoms.info, LABELS_IN_INFO), (atoms.arrays, LABELS_IN_ARRAYS)):
        for key in [key for key in entries if key.lower() in labels]:
            del entries[key]
    return atoms


def labeled_images(chunk: Chunk, results: Results, names: Sequence[str]) -> Iterator[Atoms]:
    """Frames that ASE read keep all else that they held."""
    frames = chunk.frames
    for index, span in enumerate(frames.spans()):
        rows = slice(index, index + 1), span.start + np.flatnonzero(frames.types[span] != PADDING)
        if chunk.images:
            atoms = _without_labels(chunk.images[index])
        else:
            atoms = _new_image(frames.rows(*rows), names)
        result = results.rows(*rows)
        values = {"energy": result.energies[0], "forces": result.forces}
        if volume := ase_frames.stress_volume(atoms):
            values["stress"] = ase_frames.stresses(result.virials[0], volume)
        if result.atom_energies is not None:
            values["energies"] = result.atom_energies
        atoms.calc = SinglePointCalculator(atoms, **values)
        yield atoms
