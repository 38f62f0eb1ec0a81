"""Labels beside predictions, and their errors, under the names that `dp test` gives them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..data import Chunk
from ..frames import Floats, Results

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


@dataclass
class Pair:
    """Both are [rows][components]."""

    label: Floats
    prediction: Floats
    weights: Floats | None = None  # [rows]


def compare(chunk: Chunk, results: Results) -> dict[str, Pair]:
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


class Errors:
    def __init__(self) -> None:
        # By quantity: the weighted sums of 1, of the error's size, and of its square.
        self._sums: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(3))

    def __bool__(self) -> bool:
        return bool(self._sums)

    def add(self, pairs: dict[str, Pair]) -> None:
        for name, pair in pairs.items():
            sizes = np.abs(pair.prediction - pair.label)
            weights = 1.0 if pair.weights is None else pair.weights[:, None]
            self._sums[name] += [np.sum(weights * sizes**power) for power in range(3)]

    def mae_and_rmse(self, name: str) -> tuple[float, float]:
        weight, sizes, squares = self._sums[name]
        return (sizes / weight, math.sqrt(squares / weight)) if weight else (0.0, 0.0)

    def lines(self, without: str = "") -> Iterator[str]:
        for name, (title, unit) in QUANTITIES.items():
            if name in self._sums and name != without:
                for kind, error in zip(("MAE", "RMSE"), self.mae_and_rmse(name), strict=True):
                    yield f"{title.format(kind):19}: {error:e} {unit}"
