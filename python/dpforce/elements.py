"""From the names of elements to a model's types."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .frames import PADDING, Ints

UNKNOWN = -2


class Translation:
    """From indices into `names` to the types that `type_of` gives those names."""

    def __init__(self, names: Sequence[str], type_of: Mapping[str, int]) -> None:
        self._names, self._known = list(names), " ".join(type_of)
        # The last entry serves the index -1.
        self._table = np.array([*(type_of.get(name, UNKNOWN) for name in names), PADDING], np.int32)

    def __call__(self, indices: NDArray[np.integer]) -> Ints:
        """Only an element that is in use must be one of the model's."""
        if not indices.size:
            return indices.astype(np.int32)
        for index in (indices.min(), indices.max()):
            if not PADDING <= index < len(self._names):
                raise ValueError(f"type {index} has no element, since there are {len(self._names)}")
        types: Ints = self._table[indices]
        if types.min() == UNKNOWN:
            name = self._names[indices[types == UNKNOWN][0]]
            raise ValueError(f"{name} is not in the model, whose elements are {self._known}")
        return types


def number_names(names: Sequence[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names)}
