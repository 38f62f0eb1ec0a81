"""Labels beside predictions: their errors, and files of them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..frames import Floats

AXES = [first + second for first in "xyz" for second in "xyz"]


@dataclass
class Pair:
    """Both are [rows][components]."""

    label: Floats
    prediction: Floats
    weights: Floats | None = None  # [rows]


class Errors:
    def __init__(self) -> None:
        # By quantity: the weighted sums of 1, of the error's size, and of its square.
        self._sums: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(3))

    def __bool__(self) -> bool:
        return bool(self._sums)

    def __contains__(self, name: str) -> bool:
        return name in self._sums

    def add(self, pairs: dict[str, Pair]) -> None:
        for name, pair in pairs.items():
            sizes = np.abs(pair.prediction - pair.label)
            weights = 1.0 if pair.weights is None else pair.weights[:, None]
            self._sums[name] += [np.sum(weights * sizes**power) for power in range(3)]

    def mae_and_rmse(self, name: str) -> tuple[float, float]:
        weight, sizes, squares = self._sums[name]
        return (sizes / weight, math.sqrt(squares / weight)) if weight else (0.0, 0.0)


class DetailFiles:
    """DeePMD-kit's files of labels beside predictions."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self._begun: set[str] = set()

    def add(self, suffix: str, title: str, columns: Sequence[str], rows: Iterable[Floats]) -> None:
        is_new = suffix not in self._begun
        self._begun.add(suffix)
        with self._prefix.with_suffix(suffix).open(
            "w" if is_new else "a", encoding="utf-8"
        ) as file:
            if is_new:
                names = (f"{side}_{of}" for side in ("data", "pred") for of in columns)
                file.write(f"# {title}{' '.join(names)}\n")
            for row in rows:
                file.write(" ".join(["%.18e"] * len(row)) % tuple(row) + "\n")
