"""What `dp test` compares, prints and writes for an energy model."""

from collections.abc import Iterator

import numpy as np

from ..data import Chunk, Reading, System
from ..frames import Results
from .comparison import AXES, DetailFiles, Errors, Pair
from .progress import Job

# In the order of the report: the start of each line, and the unit.
QUANTITIES = {
    "e": ("Energy {}", "eV"),
    "e_peratom": ("Energy {}/Natoms", "eV"),
    "f": ("Force  {}", "eV/Å"),
    "f_weighted": ("Force weighted {}", "eV/Å"),
    "v": ("Virial {}", "eV"),
    "v_peratom": ("Virial {}/Natoms", "eV"),
    "s": ("Stress {}", "eV/Å³"),
    "e_atom": ("Atomic ener {}", "eV"),
}
DETAIL_COLUMNS = {
    "e": ["e"],
    "e_peratom": ["e"],
    "f": ["fx", "fy", "fz"],
    "v": ["v" + axes for axes in AXES],
    "v_peratom": ["v" + axes for axes in AXES],
    "s": ["s" + axes for axes in AXES],
}


def _pairs(chunk: Chunk, results: Results) -> dict[str, Pair]:
    """Each quantity that has labels. A cluster has no virial to compare, and a slab no stress."""
    frames, labels, pairs = chunk.frames, chunk.labels, {}
    counts = frames.counts[:, None]
    if labels.energies is not None:
        label, prediction = labels.energies[:, None], results.energies[:, None]
        pairs["e"] = Pair(label, prediction)
        pairs["e_peratom"] = Pair(label / counts, prediction / counts)
    if labels.forces is not None:
        pairs["f"] = Pair(labels.forces, results.forces)
        if labels.atom_weights is not None:
            pairs["f_weighted"] = Pair(labels.forces, results.forces, labels.atom_weights)
    if labels.virials is not None:
        periodic, volumes = frames.vectors.any(axis=(1, 2)), frames.volumes()[:, None]
        for name, rows, divisors in (
            ("v", periodic, np.ones_like(volumes)),
            ("v_peratom", periodic, counts),
            ("s", volumes[:, 0] > 0, -volumes),
        ):
            if rows.any():
                by = divisors[rows]
                pairs[name] = Pair(labels.virials[rows] / by, results.virials[rows] / by)
    if labels.atom_energies is not None and results.atom_energies is not None:
        pairs["e_atom"] = Pair(labels.atom_energies[:, None], results.atom_energies[:, None])
    return pairs


def _write_details(
    files: DetailFiles, system: System, chunk: Chunk, results: Results, stress: Pair | None
) -> None:
    """A missing label is written as 0."""
    labels, counts = chunk.labels, chunk.frames.counts[:, None]
    rows = {}
    for name, label, prediction in (
        ("e", labels.energies, results.energies),
        ("f", labels.forces, results.forces),
        ("v", labels.virials, results.virials),
    ):
        label = np.zeros_like(prediction) if label is None else label
        rows[name] = np.column_stack([label, prediction])
    rows.update(e_peratom=rows["e"] / counts, v_peratom=rows["v"] / counts)
    if stress:
        rows["s"] = np.hstack([stress.label, stress.prediction])
    for name, values in rows.items():
        title = f"{system.name}{' (eV/Å³)' * (name == 's')}: "
        files.add(f".{name}.out", title, DETAIL_COLUMNS[name], values)


class EnergyTest:
    def __init__(self, reading: Reading, files: DetailFiles | None) -> None:
        self._model, self._atomic, self._files = reading.model, reading.atomic, files

    def compare(self, job: Job, system: System, chunk: Chunk) -> dict[str, Pair]:
        if self._atomic and chunk.labels.atom_energies is None:
            raise ValueError(f"{system.name}: --atomic needs the atoms' energies as labels")
        results = job.evaluate(self._model, chunk, self._atomic)
        pairs = _pairs(chunk, results)
        if self._files:
            _write_details(self._files, system, chunk, results, pairs.get("s"))
        return pairs

    def lines(self, errors: Errors, is_overall: bool) -> Iterator[str]:
        for name, (title, unit) in QUANTITIES.items():
            if name in errors and not (name == "e_atom" and is_overall):
                for kind, error in zip(("MAE", "RMSE"), errors.mae_and_rmse(name), strict=True):
                    yield f"{title.format(kind):19}: {error:e} {unit}"
