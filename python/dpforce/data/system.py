"""What every reader gives the commands: systems, which are read a chunk of frames at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..elements import Translation, number_names
from ..frames import Frames, Ints, Labels, Mask
from ..model import Model

CHUNK_ATOMS = 2**18  # enough to fill a GPU


@dataclass
class Chunk:
    frames: Frames
    labels: Labels
    numbers: NDArray[np.intp]  # [frames]: their places in the system
    images: Sequence[Any] = ()  # the ase.Atoms that they were read from, if any

    def select(self, wanted: Mask) -> "Chunk":
        rows = wanted, np.repeat(wanted, self.frames.counts)
        return Chunk(self.frames.rows(*rows), self.labels.rows(*rows), self.numbers[wanted])


@dataclass
class System:
    name: str
    read: Callable[[], Iterator[Chunk]]
    frame_count: int | None = None  # if that is known without reading
    same_atoms: bool = False  # in every frame


@dataclass
class Reading:
    """What a reader must know of the model that the frames are for."""

    model: Model
    type_map: Sequence[str] = ()  # the user's, for data or a model that names no elements
    with_labels: bool = False
    atomic: bool = False  # a tensor model's labels are then those by atom

    @property
    def tensor_name(self) -> str:
        return "dipole" if self.model.tensor_size == 3 else "polarizability"

    @property
    def tensor_labels(self) -> list[str]:
        """The names that they may have. The last that is there counts."""
        prefixes = ("atomic_", "atom_") if self.atomic else ("",)
        return [prefix + self.tensor_name for prefix in prefixes]

    @property
    def model_names(self) -> Sequence[str]:
        return self.model.type_names or self.type_map[: self.model.type_count]

    @property
    def data_names(self) -> Sequence[str]:
        return self.type_map or self.model.type_names

    def require_model_names(self) -> None:
        if not self.model_names:
            raise ValueError(f"{self.model.path.name} names no elements; give --type-map")

    def translate(self, names: Sequence[str]) -> Translation:
        self.require_model_names()
        return Translation(names, number_names(self.model_names))

    def types_of(self, indices: NDArray[np.integer], names: Sequence[str]) -> Ints:
        """As in DeePMD-kit, types go by position if either side has no names."""
        names = names or self.type_map
        if not (names and self.model_names):
            return indices.astype(np.int32)
        return self.translate(names)(indices)


def _for_all_atoms(tensors: Any, types: Ints, model: Model) -> Any:
    """Labels may be given for the atoms of sel_type alone."""
    selected = np.isin(types, model.selected_types)
    if tensors.size != np.count_nonzero(selected) * model.tensor_size:
        return tensors
    whole = np.zeros((*types.shape, model.tensor_size))
    whole[selected] = tensors.reshape(-1, model.tensor_size)
    return whole


def even_chunks(
    arrays: Mapping[str, Any], types: Ints, first: int, reading: Reading
) -> Iterator[Chunk]:
    """From frames of one size. `arrays` go by DeePMD-kit's names, and `types` is [frames][atoms]."""
    model, (count, atoms) = reading.model, types.shape
    # By name: the field, the shape of its rows, and their number in a frame.
    inputs = {"coord": ("positions", (3,), atoms), "box": ("vectors", (3, 3), 1)}
    if model.fparam_count:
        inputs["fparam"] = "fparam", (model.fparam_count,), 1
    if model.aparam_count:
        inputs["aparam"] = "aparam", (model.aparam_count,), atoms
    if model.takes_charge_spin:
        inputs["charge_spin"] = "charge_spin", (2,), 1
    labels: dict[str, tuple[str, tuple[int, ...], int]] = {
        "energy": ("energies", (), 1),
        "force": ("forces", (3,), atoms),
        "virial": ("virials", (9,), 1),
        "atom_ener": ("atom_energies", (), atoms),
        "atomic_ener": ("atom_energies", (), atoms),
        "atom_pref": ("atom_weights", (), atoms),
    }
    if size := model.tensor_size:
        place = ("atom_tensors", (size,), atoms) if reading.atomic else ("tensors", (size,), 1)
        labels = dict.fromkeys(reading.tensor_labels, place)
    layout = {**inputs, **(labels if reading.with_labels else {})}
    by_frame = {}
    for name, (field, shape, rows) in layout.items():
        if (array := arrays.get(name)) is None:
            continue
        if field == "atom_tensors":
            array = _for_all_atoms(array, types, model)
        width = rows * int(np.prod(shape))
        if array.size != count * width:
            raise ValueError(f"{name} has the shape {array.shape}, but needs ({count}, {width})")
        by_frame[name] = array.reshape(count, width)

    step = max(1, CHUNK_ATOMS // atoms)
    for start in range(0, count, step):
        part = slice(start, start + step)
        size = len(types[part])
        of_frames: dict[str, Any] = {"vectors": np.zeros((size, 3, 3))}
        of_labels: dict[str, Any] = {}
        for name, array in by_frame.items():
            field, shape, _ = layout[name]
            values = np.array(array[part], np.float64).reshape(-1, *shape)
            (of_frames if name in inputs else of_labels)[field] = values
        frames = Frames(np.full(size, atoms, np.int32), types=types[part].ravel(), **of_frames)
        yield Chunk(frames, Labels(**of_labels), first + start + np.arange(size))
