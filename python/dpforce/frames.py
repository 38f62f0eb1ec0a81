"""Frames of any sizes and their results, laid out as dpf_evaluate_batch takes them.

An array by atom holds the first frame's atoms, then the second's, and so on. Units are eV and A.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from typing_extensions import Self

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Mask = NDArray[np.bool_]
Rows = Mask | slice | NDArray[np.intp]

PADDING = -1  # the type of an atom that is not there


@dataclass
class Columns:
    """Each field has a row for each frame, or for each atom, or is None."""

    BY_ATOM: ClassVar[tuple[str, ...]]

    def present(self) -> dict[str, NDArray[Any]]:
        return {name: rows for name, rows in vars(self).items() if rows is not None}

    def rows(self, frames: Rows, atoms: Rows) -> "Self":
        chosen = {
            name: rows[atoms if name in self.BY_ATOM else frames]
            for name, rows in self.present().items()
        }
        return type(self)(**chosen)

    @classmethod
    def join(cls, parts: Sequence["Self"]) -> "Self":
        """The parts must have the same fields."""
        names = parts[0].present()
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in names})


@dataclass
class Frames(Columns):
    BY_ATOM = ("positions", "types", "aparam")

    counts: Ints  # [frames] of atoms
    positions: Floats  # [atoms][3]
    types: Ints  # [atoms]: the model's, or PADDING
    vectors: Floats  # [frames][3][3], a row each; zeros where there is no period
    fparam: Floats | None = None  # [frames][fparam_count]
    aparam: Floats | None = None  # [atoms][aparam_count]
    charge_spin: Floats | None = None  # [frames][2]

    def __len__(self) -> int:
        return len(self.counts)

    def starts(self) -> NDArray[np.intp]:
        """Each frame's first atom."""
        return np.cumsum(self.counts, dtype=np.intp) - self.counts

    def spans(self) -> list[slice]:
        """Each frame's atoms."""
        starts = self.starts()
        return list(map(slice, starts.tolist(), (starts + self.counts).tolist()))

    def volumes(self) -> Floats:
        """0 unless a frame has three periods."""
        return np.asarray(np.abs(np.linalg.det(self.vectors)))


@dataclass
class Results(Columns):
    BY_ATOM = ("forces", "atom_energies", "atom_virials")

    energies: Floats  # [frames]
    forces: Floats  # [atoms][3]
    virials: Floats  # [frames][9]
    atom_energies: Floats | None = None  # [atoms]
    atom_virials: Floats | None = None  # [atoms][9]


@dataclass
class Labels(Columns):
    """What a data set says that the results should be."""

    BY_ATOM = ("forces", "atom_energies", "atom_weights", "atom_tensors")

    energies: Floats | None = None
    forces: Floats | None = None
    virials: Floats | None = None
    atom_energies: Floats | None = None
    atom_weights: Floats | None = None  # [atoms]: DeePMD-kit's atom_pref
    tensors: Floats | None = None  # [frames][tensor_size]
    atom_tensors: Floats | None = None  # [atoms][tensor_size]


class FrameError(ValueError):
    """The frame of index `frame` cannot be evaluated, as when two of its atoms coincide."""

    def __init__(self, frame: int, reason: str) -> None:
        super().__init__(frame, reason)
        self.frame = frame
        self.reason = reason

    def __str__(self) -> str:
        return f"frame {self.frame}: {self.reason}"


def spread(name: str, values: ArrayLike, *shape: int) -> Floats:
    """Gives `values` that shape. They may lack leading axes, along which they are repeated."""
    array = np.asarray(values, dtype=np.float64)
    size = 1
    sizes = {}
    for axis in reversed(range(len(shape))):
        size *= shape[axis]
        sizes[size] = shape[axis:]
    if array.size not in sizes:
        choices = " or ".join(" x ".join(map(str, axes)) for axes in reversed(sizes.values()))
        raise ValueError(f"{name} has {array.size} numbers, but needs {choices}")
    array = array.reshape(sizes[array.size])
    return array if array.shape == shape else np.broadcast_to(array, shape)
