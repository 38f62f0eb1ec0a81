"""The calculator for ASE."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, PropertyNotImplementedError, all_changes
from ase.outputs import Properties

from . import ase_frames
from .elements import number_names
from .frames import FrameError
from .infer import DeepPot

__all__ = ["DP"]

SKIN = 1.0  # A; the engine keeps its neighbors until an atom has moved half of this


def _inputs(atoms: Atoms) -> dict[str, bytes]:
    """All that the results depend on, in a form that is quick to compare."""
    inputs = {
        "positions": atoms.positions.tobytes(),
        "numbers": atoms.numbers.tobytes(),
        "cell": atoms.cell.array.tobytes(),
        "pbc": atoms.pbc.tobytes(),
    }
    for name in ase_frames.PARAMETERS:
        values = ase_frames.parameter(atoms, name)
        inputs[name] = b"" if values is None else np.asarray(values, np.float64).tobytes()
    return inputs


class DP(Calculator):
    """Energies, forces and stress from a Deep Potential model.

    model: a file, or a DeepPot.
    type_dict: the model's type for each element; by default the file's type map.
    head, device, precision, gpu, threads: as for DeepPot.

    `fparam`, `aparam` and `charge_spin` come from `atoms.info`, and `aparam` also from
    `atoms.arrays`. `neighbor_list` and `nlist_backend` only tune DeePMD-kit, and do nothing here.
    """

    name = "DP"
    implemented_properties: ClassVar[list[str]] = [
        "energy",
        "free_energy",
        "forces",
        "virial",
        "stress",
        "energies",
        "stresses",
    ]
    atoms: Atoms | None
    results: dict[str, Any]

    def __init__(
        self,
        model: str | os.PathLike[str] | DeepPot,
        label: str = "DP",
        type_dict: Mapping[str, int] | None = None,
        neighbor_list: object = None,
        head: str | None = None,
        nlist_backend: object = None,
        *,
        device: str | None = None,
        precision: str | None = None,
        gpu: int = 0,
        threads: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(label=label, **kwargs)
        if not isinstance(model, DeepPot):
            model = DeepPot(
                model, head=head, device=device, precision=precision, gpu=gpu, threads=threads
            )
        elif head or device or precision or gpu or threads:
            raise ValueError("a DeepPot has its own head, device, precision, gpu and threads")
        self.dp = model
        self.type_dict = dict(type_dict or number_names(model.get_type_map()))
        if not self.type_dict:
            raise ValueError(
                f"{os.fspath(model.model_file)} does not name its elements. "
                "Give a type_dict, such as {'O': 0, 'H': 1}."
            )
        self._evaluated: dict[str, bytes] = {}
        self._elements: object = None
        self._cell: object = None

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        """Unlike ASE's, this sees a change of parameters, and has no tolerance."""
        inputs = _inputs(atoms)
        if self.atoms is None:
            return list(inputs)
        return [name for name, value in inputs.items() if value != self._evaluated.get(name)]

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy", "forces", "virial"),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        self.results = {}
        if atoms is not None:
            self.atoms = atoms.copy()
        if self.atoms is None:
            raise ValueError("the calculator has no atoms")
        atoms, model = self.atoms, self.dp.model
        self._evaluated = _inputs(atoms)
        self._follow_elements_and_cell(atoms)
        if not self._volume and ("stress" in properties or "stresses" in properties):
            raise PropertyNotImplementedError("stress needs a periodic cell with three vectors")
        frame = ase_frames.make_frame(atoms, self._types, self._vectors, model)
        atomic = "energies" in properties or "stresses" in properties
        try:
            results = model.evaluate(frame, atomic=atomic, skin=SKIN)
        except FrameError as error:
            raise ValueError(error.reason) from None
        energy, virial = results.energies[0], results.virials[0]
        self.results = {
            "energy": energy,
            "free_energy": energy,
            "forces": results.forces,
            "virial": virial.reshape(3, 3),
        }
        if self._volume:
            self.results["stress"] = ase_frames.stresses(virial, self._volume)
        if atomic:
            self.results["energies"] = results.atom_energies
        if self._volume and results.atom_virials is not None:
            self.results["stresses"] = ase_frames.stresses(results.atom_virials, self._volume)

    def export_properties(self) -> Properties:
        """For `atoms.get_properties`, which fails on a result that ASE does not know."""
        return Properties({name: value for name, value in self.results.items() if name != "virial"})

    def _follow_elements_and_cell(self, atoms: Atoms) -> None:
        """Works out again what follows from the elements and the cell, if those have changed."""
        inputs = self._evaluated
        elements = inputs["numbers"], dict(self.type_dict)
        if elements != self._elements:
            self._types = ase_frames.translate_numbers(self.type_dict)(atoms.numbers)
            self._elements = elements
        cell = inputs["cell"], inputs["pbc"]
        if cell != self._cell:
            self._vectors, self._volume = ase_frames.periods(atoms), ase_frames.stress_volume(atoms)
            self._cell = cell
