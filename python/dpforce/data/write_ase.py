"""Writes frames and their results as extended XYZ, or as ASE's trajectory."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ase.io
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


def _labeled_images(chunk: Chunk, results: Results, names: Sequence[str]) -> Iterator[Atoms]:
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


class AseWriter:
    """The file is made by the first write, so a job that fails at once leaves none."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._path, self._names = path, names
        self._file: Any = None

    def write(self, chunk: Chunk, results: Results) -> None:
        images = _labeled_images(chunk, results, self._names)
        if self._path.suffix != ".traj":
            if self._file is None:
                self._file = self._path.open("x", encoding="utf-8")
            ase.io.write(self._file, list(images), format="extxyz")
            return
        if self._file is None:
            self._file = ase.io.Trajectory(self._path, "w")
        for atoms in images:
            if atoms.has("aparam"):  # a trajectory would drop the array
                atoms.info["aparam"] = ase_frames.parameter(atoms, "aparam")
            self._file.write(atoms)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
