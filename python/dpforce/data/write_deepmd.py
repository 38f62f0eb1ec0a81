"""Writes frames and their results as DeePMD-kit's folders of .npy files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..frames import PADDING, Frames, Ints, Results

FILE_OF_FIELD = {
    "positions": "coord",
    "vectors": "box",
    "fparam": "fparam",
    "aparam": "aparam",
    "charge_spin": "charge_spin",
    "energies": "energy",
    "forces": "force",
    "virials": "virial",
    "atom_energies": "atom_ener",
}


@dataclass
class _Folder:
    path: Path
    rank: NDArray[np.intp]  # [atoms]: each atom's place once they are sorted by type
    set_count: int = 0


class DeepmdWriter:
    """Writes one system. If its frames may differ, each formula gets a folder of its own, where
    the atoms of every frame are put in the order of types that the first one had."""

    def __init__(self, path: Path, names: Sequence[str], same_atoms: bool) -> None:
        self._path, self._names, self._same_atoms = path, names, same_atoms
        self._folders: dict[tuple[bytes, bool], _Folder] = {}

    def write(self, frames: Frames, results: Results) -> None:
        periods = frames.vectors.any(axis=2).sum(axis=1)
        if np.isin(periods, (1, 2)).any():
            raise ValueError("DeePMD-kit's data cannot hold a slab or a wire; write a .xyz file")
        frames_of = defaultdict(list)
        atoms_of = defaultdict(list)
        for index, span in enumerate(frames.spans()):
            types = frames.types[span]
            order = np.argsort(types, kind="stable")[np.count_nonzero(types == PADDING) :]
            key = types[order].tobytes(), bool(periods[index])
            if key not in self._folders:
                self._folders[key] = self._start_folder(types[types != PADDING], key[1])
            frames_of[key].append(index)
            atoms_of[key].append(span.start + order[self._folders[key].rank])
        for key, indices in frames_of.items():
            rows = np.array(indices), np.concatenate(atoms_of[key])
            self._write_set(self._folders[key], frames.rows(*rows), results.rows(*rows))

    def _start_folder(self, types: Ints, periodic: bool) -> _Folder:
        path = self._path
        if not self._same_atoms or self._folders:
            formula = "".join(
                f"{self._names[kind] if self._names else f'T{kind}_'}{count}"
                for kind, count in zip(*np.unique(types, return_counts=True), strict=True)
            )
            path /= formula.replace("/", "_") + ("" if periodic else "-nopbc")
        path.mkdir(parents=True, exist_ok=True)
        np.savetxt(path / "type.raw", types, fmt="%d")
        if self._names:
            (path / "type_map.raw").write_text("\n".join(self._names) + "\n", encoding="utf-8")
        if not periodic:
            (path / "nopbc").touch()
        return _Folder(path, np.argsort(np.argsort(types, kind="stable")))

    @staticmethod
    def _write_set(folder: _Folder, frames: Frames, results: Results) -> None:
        path = folder.path / f"set.{folder.set_count:03}"
        path.mkdir()
        folder.set_count += 1
        for field, rows in {**frames.present(), **results.present()}.items():
            if field in FILE_OF_FIELD:
                by_frame = rows if field == "energies" else rows.reshape(len(frames), -1)
                np.save(path / f"{FILE_OF_FIELD[field]}.npy", by_frame)
