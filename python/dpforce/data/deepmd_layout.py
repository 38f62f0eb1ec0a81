"""DeePMD-kit's own data: folders of .npy or .raw files, mixed types too, and the same in HDF5.

dpdata would regroup the frames of mixed types, but a row of results must be that of its frame.
"""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from .system import Chunk, Reading, System, even_chunks


class Store(Protocol):
    """A folder, or a group in HDF5."""

    def names(self) -> list[str]: ...
    def child(self, name: str) -> "Store": ...
    def array(self, name: str) -> Any: ...
    def size(self, name: str) -> int: ...
    def words(self, name: str) -> list[str]: ...


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def names(self) -> list[str]:
        return os.listdir(self._path)

    def child(self, name: str) -> "Folder":
        return Folder(self._path / name)

    def array(self, name: str) -> Any:
        try:
            if name.endswith(".npy"):
                return np.load(self._path / name, mmap_mode="r")
            return np.loadtxt(self._path / name, ndmin=1, encoding="utf-8-sig")
        except (ValueError, EOFError) as error:
            raise ValueError(f"cannot read {self._path / name}: {error}") from error

    def size(self, name: str) -> int:
        return int(self.array(name).size)

    def words(self, name: str) -> list[str]:
        return (self._path / name).read_text(encoding="utf-8-sig").split()


class Group:
    def __init__(self, group: Any) -> None:
        self._group = group

    def names(self) -> list[str]:
        return list(self._group)

    def child(self, name: str) -> "Group":
        return Group(self._group[name])

    def array(self, name: str) -> Any:
        return np.asarray(self._group[name])

    def size(self, name: str) -> int:
        return int(self._group[name].size)

    def words(self, name: str) -> list[str]:
        return [str(word) for word in self._group[name].asstr()[()]]


class Arrays(Mapping[str, Any]):
    """The arrays of a set by their bare names, each read when it is asked for."""

    def __init__(self, store: Store, suffix: str) -> None:
        self._store, self._suffix = store, suffix
        self._names = [n.removesuffix(suffix) for n in store.names() if n.endswith(suffix)]

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._store.array(name + self._suffix)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def size(self, name: str) -> int:
        """0 unless it can be told without reading the numbers."""
        return self._store.size(name + ".npy") if name in self and self._suffix == ".npy" else 0

    def leave_out(self, name: str) -> None:
        self._names = [other for other in self._names if other != name]


def _sets(store: Store) -> dict[str, Arrays]:
    # As text, so that frames have the numbers that DeePMD-kit and dpdata give them.
    names = sorted(name for name in store.names() if name.startswith("set."))
    sets = {f"{name}/%s.npy": Arrays(store.child(name), ".npy") for name in names}
    return sets or {"%s.raw": Arrays(store, ".raw")}


def _read(store: Store, reading: Reading) -> Iterator[Chunk]:
    files = store.names()
    names = store.words("type_map.raw") if "type_map.raw" in files else []
    indices = store.array("type.raw").astype(np.int64).ravel()
    atoms, first = len(indices), 0
    if not atoms:
        raise ValueError("type.raw is empty")
    for pattern, arrays in _sets(store).items():
        if "nopbc" in files:
            arrays.leave_out("box")
        elif "coord" in arrays and "box" not in arrays:
            raise ValueError(f"there is neither {pattern % 'box'} nor a file nopbc")
        if "coord" not in arrays:
            raise ValueError(f"there is no {pattern % 'coord'}")
        shape = arrays["coord"].shape
        count, rest = divmod(int(np.prod(shape)), 3 * atoms)
        if rest or (len(shape) > 1 and shape[0] != count):
            raise ValueError(
                f"{pattern % 'coord'} has the shape {shape}, but there are {atoms} atoms"
            )
        if "real_atom_types" in arrays:
            mixed = arrays["real_atom_types"].astype(np.int64).reshape(count, atoms)
            types = reading.types_of(mixed, names)
        else:
            types = np.broadcast_to(reading.types_of(indices, names), (count, atoms))
        yield from even_chunks(arrays, types, first, reading)
        first += count


def _system(name: str, store: Store, reading: Reading) -> System:
    sets = _sets(store).values()
    mixed = any("real_atom_types" in arrays for arrays in sets)
    sizes = [arrays.size("coord") for arrays in sets]
    atoms = store.array("type.raw").size
    count = sum(sizes) // (3 * atoms) if atoms and all(sizes) else None
    return System(name, partial(_read, store, reading), count, same_atoms=not mixed)


def find_in_folder(root: Path, reading: Reading) -> list[System]:
    """Every folder with a type.raw is a system. One that links reach twice is taken once."""
    found, seen = [], set()
    for folder, children, files in os.walk(root, followlinks=True):
        children[:] = sorted(name for name in children if not name.startswith("set."))
        if (real := os.path.realpath(folder)) in seen:
            children.clear()
        elif "type.raw" in files:
            found.append(Path(folder))
        seen.add(real)
    return [_system(str(path), Folder(path), reading) for path in found]


def find_in_hdf5(path: str, group: str, reading: Reading) -> list[System]:
    import h5py

    file = h5py.File(path, "r")
    if group not in file:
        raise ValueError(f"there is no group {group}")
    groups = [file[group]]
    file[group].visititems(lambda _, item: groups.append(item))
    return [
        _system(f"{path}#{item.name}", Group(item), reading)
        for item in groups
        if isinstance(item, h5py.Group) and "type.raw" in item
    ]
