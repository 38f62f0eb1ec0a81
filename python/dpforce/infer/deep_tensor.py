"""DeePMD-kit's interfaces to models of dipoles and polarizabilities."""

import numpy as np
from numpy.typing import ArrayLike

from ..frames import Floats
from .deep_eval import DeepEval


class DeepTensor(DeepEval):
    """Frames are given as to `DeepPot.eval`. An atom whose type is not selected has zeros."""

    atomic_by_default = True

    def eval(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        atomic: bool | None = None,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
    ) -> Floats:
        """Returns each atom's tensor (frames, atoms, size), or their sum (frames, size)."""
        frames, atoms = self.make_frames(
            coords, cells, atom_types, fparam, aparam, mixed_type, None
        )
        tensors, _ = self.model.evaluate_tensors(frames)
        by_frame = tensors.reshape(len(frames), atoms, self.tensor_size)
        if self.atomic_by_default if atomic is None else atomic:
            return by_frame
        return np.asarray(by_frame.sum(axis=1))

    def eval_full(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        atomic: bool = False,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
    ) -> tuple[Floats, ...]:
        """Returns the sum (frames, size), and for each of its components, as if that were an
        energy, the forces (frames, size, atoms, 3) and the virial (frames, size, 9).

        With `atomic`, each atom's tensor (frames, atoms, size) and virials (frames, size, atoms, 9)
        follow.
        """
        frames, atoms = self.make_frames(
            coords, cells, atom_types, fparam, aparam, mixed_type, None
        )
        tensors, components = self.model.evaluate_tensors(frames, derivatives=True, atomic=atomic)
        by_frame = tensors.reshape(len(frames), atoms, self.tensor_size)

        def stacked(field: str, *shape: int) -> Floats:
            arrays = [vars(results)[field].reshape(len(frames), *shape) for results in components]
            return np.stack(arrays, axis=1)

        totals = by_frame.sum(axis=1), stacked("forces", atoms, 3), stacked("virials", 9)
        return (*totals, by_frame, stacked("atom_virials", atoms, 9)) if atomic else totals


class DeepDipole(DeepTensor):
    """A tensor has 3 components."""

    tensor_size = 3


class DeepPolar(DeepTensor):
    """A tensor has 9 components."""

    tensor_size = 9


class DeepGlobalPolar(DeepPolar):
    """`eval` returns the sum unless it is asked for each atom's."""

    atomic_by_default = False
