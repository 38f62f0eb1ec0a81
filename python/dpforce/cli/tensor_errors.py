"""What `dp test` compares, prints and writes for a model of dipoles or polarizabilities."""

from collections.abc import Iterator

import numpy as np

from ..data import Chunk, Reading, System
from ..frames import Floats
from .comparison import AXES, DetailFiles, Errors, Pair
from .progress import Job

TITLES = {"RMSE": "", "RMSE/sqrtN": "_sqrtn", "RMSE/N": "_n"}  # and the quantity's suffix


class TensorTest:
    def __init__(self, reading: Reading, files: DetailFiles | None) -> None:
        self._model, self._atomic, self._files = reading.model, reading.atomic, files
        self._name = reading.tensor_name
        self._system_numbers: dict[int, int] = {}

    def compare(self, job: Job, system: System, chunk: Chunk) -> dict[str, Pair]:
        frames, labels, name = chunk.frames, chunk.labels, self._name
        label = labels.atom_tensors if self._atomic else labels.tensors
        if label is None:
            wanted = f"atomic_{name}" if self._atomic else name
            hint = "" if self._atomic else "; those by atom need --atomic"
            raise ValueError(f"{system.name}: it has no labels named {wanted}{hint}")
        tensors = job.evaluate_tensors(self._model, chunk)
        selected = np.isin(frames.types, self._model.selected_types)
        counts = np.add.reduceat(selected, frames.starts(), dtype=np.intp)
        if self._atomic:
            pair = Pair(label[selected], tensors[selected])
            sides = (
                np.split(side, np.cumsum(counts)[:-1]) for side in (pair.label, pair.prediction)
            )
            self._write(system, *sides)
            return {name: pair} if counts.any() else {}
        sums = np.add.reduceat(tensors, frames.starts())
        self._write(system, list(label), list(sums))
        pairs, rows = {name: Pair(label, sums)}, counts > 0
        for suffix, power in (("_sqrtn", 0.5), ("_n", 1)) if rows.any() else ():
            by = counts[rows, None] ** power
            pairs[name + suffix] = Pair(label[rows] / by, sums[rows] / by)
        return pairs

    def lines(self, errors: Errors, is_overall: bool) -> Iterator[str]:
        for title, suffix in TITLES.items():
            if self._name + suffix in errors and not (suffix and is_overall):
                _, rmse = errors.mae_and_rmse(self._name + suffix)
                yield f"{self._name.capitalize()}  {title:11}: {rmse:e}"
        yield "The unit of error is the same as the unit of provided label."

    def _write(self, system: System, labels: list[Floats], predictions: list[Floats]) -> None:
        """A row for each frame, and a file for each system."""
        if not self._files:
            return
        number = self._system_numbers.setdefault(id(system), len(self._system_numbers))
        columns = list("xyz") if self._model.tensor_size == 3 else ["p" + axes for axes in AXES]
        if self._atomic:
            columns = [f"{of}{atom + 1}" for atom in range(len(labels[0])) for of in columns]
        suffix = f".out.{number}" if number else ".out"
        self._files.add(suffix, "", columns, map(np.append, labels, predictions))
