"""DeePMD-kit's interface to an energy model."""

from typing import Literal, overload

from numpy.typing import ArrayLike

from ..frames import Floats
from .deep_eval import DeepEval


class DeepPot(DeepEval):
    """An energy model. DeepEval describes the options."""

    tensor_size = 0

    @overload
    def eval(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        atomic: Literal[False] = False,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
        *,
        charge_spin: ArrayLike | None = None,
    ) -> tuple[Floats, Floats, Floats]: ...

    @overload
    def eval(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        atomic: bool,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
        *,
        charge_spin: ArrayLike | None = None,
    ) -> tuple[Floats, ...]: ...

    def eval(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        atomic: bool = False,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
        *,
        charge_spin: ArrayLike | None = None,
        spin: None = None,
        efield: None = None,
    ) -> tuple[Floats, ...]:
        """Returns energies (frames, 1), forces (frames, atoms, 3) and virials (frames, 9).

        With `atomic`, per-atom energies (frames, atoms, 1) and virials (frames, atoms, 9) follow.

        coords: (frames, atoms, 3), or flattened.
        cells: (frames, 3, 3) or (frames, 9), a vector in each row; a row of zeros has no period.
            None means clusters.
        atom_types: (atoms,), or (frames, atoms) with `mixed_type`. An atom of type -1 is padding.
        fparam: (frames, dim_fparam). aparam: (frames, atoms, dim_aparam).
        charge_spin: (frames, 2). A model that takes none ignores it.

        Cells and parameters that lack their leading axes are repeated along them.
        """
        if spin is not None or efield is not None:
            raise NotImplementedError("dpforce runs no model that takes spin or efield")
        frames, atoms = self.make_frames(
            coords, cells, atom_types, fparam, aparam, mixed_type, charge_spin
        )
        results, count = self.model.evaluate(frames, atomic=atomic), len(frames)
        totals = (
            results.energies.reshape(count, 1),
            results.forces.reshape(count, atoms, 3),
            results.virials,
        )
        if results.atom_energies is None or results.atom_virials is None:
            return totals
        return (
            *totals,
            results.atom_energies.reshape(count, atoms, 1),
            results.atom_virials.reshape(count, atoms, 9),
        )
