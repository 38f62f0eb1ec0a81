"""What DeePMD-kit's interfaces to all kinds of model share."""

import os
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..frames import Floats, Frames, Ints, spread
from ..model import Model, choose_settings

if TYPE_CHECKING:
    from typing_extensions import Self


def _type_rows(atom_types: ArrayLike, mixed_type: bool) -> Ints:
    given = np.asarray(atom_types)
    types = given.astype(np.int32) if given.dtype.kind in "iuf" else None
    if types is None or not np.array_equal(types, given):
        raise ValueError("atom_types must be whole numbers: indices into get_type_map()")
    if types.ndim not in (1, 2) or not (mixed_type or types.ndim == 1 or len(types) == 1):
        raise ValueError(
            f"atom_types has the shape {types.shape}, but needs (atoms,), "
            "or (frames, atoms) with mixed_type=True"
        )
    return types


def _count_frames(coords: Floats, atoms: int) -> int:
    if coords.ndim == 3:
        fits = coords.shape[1:] in ((atoms, 3), (1, 3 * atoms))
    else:
        fits = coords.ndim != 2 or coords.shape[1] in (3, 3 * atoms)
    if not fits or (coords.size % (3 * atoms) if atoms else coords.size):
        raise ValueError(f"coords has the shape {coords.shape}, but needs (frames, {atoms}, 3)")
    return coords.size // (3 * atoms) if atoms else len(coords)


class DeepEval:
    """A model from a `.pb`, `.pth`, `.pt2` or `.pt` file. Units are eV and angstrom.

    This class itself becomes the DeepPot, DeepDipole or DeepPolar that the file needs.

    head: of a multi-task checkpoint; by default $DPFORCE_HEAD.
    device: "auto", "cpu", "gpu" or "reference"; by default $DPFORCE_DEVICE, or "auto".
    precision: "model", "double" or "mixed"; by default $DPFORCE_PRECISION, or "model".
    gpu: which of the visible GPUs to take, modulo their number.
    threads: on the CPU; with 0, $OMP_NUM_THREADS decides, or it is 1.

    `auto_batch_size`, `neighbor_list`, `nlist_backend` and `no_jit` only tune DeePMD-kit, and
    do nothing here.
    """

    has_efield = has_spin = has_hessian = False
    tensor_size: ClassVar[int]
    _class_of_tensor_size: ClassVar[dict[int, type["DeepEval"]]] = {}

    def __init_subclass__(cls) -> None:
        if "tensor_size" in vars(cls):
            cls._class_of_tensor_size.setdefault(cls.tensor_size, cls)

    def __init__(
        self,
        model_file: str | os.PathLike[str],
        *,
        head: str | None = None,
        device: str | None = None,
        precision: str | None = None,
        gpu: int = 0,
        threads: int = 0,
        auto_batch_size: object = True,
        neighbor_list: object = None,
        nlist_backend: object = None,
        no_jit: object = None,
    ) -> None:
        self.model_file = model_file
        self.model = Model(model_file, choose_settings(head, device, precision, gpu, threads))
        if type(self) is DeepEval:
            self.__class__ = self._class_of_tensor_size[self.model.tensor_size]
        self.model.require_output(self.tensor_size)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {os.fspath(self.model_file)!r}: {self.model.kind}>"

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the tables and the workspace. A later call makes them again."""
        self.model.release_engines()

    def describe_device(self) -> str:
        """Such as "double precision on GPU 0, NVIDIA H100"."""
        return self.model.describe_engine()

    def get_rcut(self) -> float:
        return self.model.rcut

    def get_ntypes(self) -> int:
        return self.model.type_count

    def get_type_map(self) -> list[str]:
        """The elements in the order of their types, or none if the file does not name them."""
        return list(self.model.type_names)

    def get_sel_type(self) -> list[int]:
        """The types that have a tensor. It is empty for an energy model, where all count."""
        return list(self.model.selected_types)

    def get_ntypes_spin(self) -> int:
        return 0

    def get_dim_fparam(self) -> int:
        return self.model.fparam_count

    def get_dim_aparam(self) -> int:
        return self.model.aparam_count

    def has_default_fparam(self) -> bool:
        return self.model.has_default_fparam

    def has_chg_spin_ebd(self) -> bool:
        return self.model.takes_charge_spin

    def has_default_chg_spin(self) -> bool:
        return self.model.has_default_charge_spin

    def make_frames(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        fparam: ArrayLike | None,
        aparam: ArrayLike | None,
        mixed_type: bool,
        charge_spin: ArrayLike | None,
    ) -> tuple[Frames, int]:
        """From the arguments of `eval`. Also returns the number of atoms in a frame."""
        types = _type_rows(atom_types, mixed_type)
        positions, atoms = np.asarray(coords, dtype=np.float64), types.shape[-1]
        count = _count_frames(positions, atoms)
        if types.ndim == 2 and len(types) not in (1, count):
            raise ValueError(f"atom_types has {len(types)} frames, but coords has {count}")
        if cells is not None and np.size(cells) not in (9, 9 * count):
            raise ValueError(f"cells has the shape {np.shape(cells)}, but needs ({count}, 3, 3)")
        frames = Frames(
            np.full(count, atoms, np.int32),
            positions.reshape(-1, 3),
            np.broadcast_to(types, (count, atoms)).reshape(-1),
            spread("cells", np.zeros(9) if cells is None else cells, count, 9).reshape(-1, 3, 3),
        )
        self.model.add_parameters(frames, atoms, fparam, aparam, charge_spin)
        return frames, atoms
