"""Small made-up frames, and DeePMD-kit's data sets of them with random labels."""

import shutil
from pathlib import Path

import h5py
import numpy as np

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = FIXTURES / "models"
TYPES = np.array([0, 1, 1, 1, 0, 1])  # O is 0


def waters(count, seed=0):
    """Two molecules in a tilted cell that is thinner than the cutoffs: coords and cells."""
    random = np.random.default_rng(seed)
    first = [[0.1, 0.2, 0.3], [0.9, 0.7, 0.3], [-0.6, 0.8, 0.2]]
    second = [[2.9, 1.5, 2.0], [2.1, 2.0, 2.1], [2.0, 2.6, 2.9]]
    cell = [[4.1, 0, 0], [0.5, 3.9, 0.1], [-0.3, 0.4, 4.3]]
    return (
        np.array(first + second) + random.normal(0, 0.04, (count, 6, 3)),
        np.array(cell) + random.normal(0, 0.05, (count, 3, 3)),
    )


def write_system(folder, set_sizes, types=TYPES, names="OH", periodic=True, seed=0, **widths):
    """`widths` names more arrays of random numbers. `types` by frame makes a mixed system."""
    random, mixed = np.random.default_rng(seed), np.ndim(types) == 2
    folder.mkdir(parents=True)
    np.savetxt(folder / "type.raw", np.zeros(6) if mixed else types, fmt="%d")
    (folder / "type_map.raw").write_text("\n".join(names) + "\n")
    if not periodic:
        (folder / "nopbc").touch()
    for index, count in enumerate(set_sizes):
        coords, cells = waters(count, seed + index)
        arrays = {"coord": coords.reshape(count, -1).astype(np.float32)}
        arrays |= {"box": cells.reshape(count, 9)} if periodic else {}
        arrays |= {"real_atom_types": np.array(types)} if mixed else {}
        arrays["energy"] = random.normal(-740, 1, count)
        arrays["force"] = random.normal(0, 1, (count, 18))
        arrays |= {name: random.uniform(0, 1, (count, width)) for name, width in widths.items()}
        (folder / f"set.{index:03}").mkdir()
        for name, array in arrays.items():
            np.save(folder / f"set.{index:03}" / name, array)


def copy_to_hdf5(folder, path):
    with h5py.File(path, "w") as file:
        group = file.create_group(folder.name)
        group["type.raw"] = np.loadtxt(folder / "type.raw", int)
        group["type_map.raw"] = np.loadtxt(folder / "type_map.raw", "S")
        for array in folder.glob("set.*/*.npy"):
            group[str(array.relative_to(folder))] = np.load(array)


def lay_out(folder):
    """What the files in scripts/ find in their folder."""
    (folder / "models").symlink_to(MODELS)
    (folder / "tensors").symlink_to(FIXTURES / "tensors")
    shutil.copy(__file__, folder)
    data = folder / "data"
    write_system(data / "plain", [2, 1], 1 - TYPES, "HO", virial=9, atom_pref=6, atom_ener=6)
    write_system(data / "clusters", [2], periodic=False, seed=5, virial=9)
    mixed = [[0, 1, 1, 1, 0, 1], [1, 1, 0, 0, 1, -1], [0, 1, 1, -1, -1, -1]]
    write_system(folder / "mixed", [3], mixed, seed=7, virial=9)
    write_system(folder / "parameters", [2], seed=9, fparam=2, aparam=18)
    write_system(folder / "singles", [1, 1], seed=11, virial=9)
    sums = {"dipole": 3, "polarizability": 9}
    write_system(
        folder / "polar" / "a", [2, 1], seed=13, atomic_dipole=6, atom_polarizability=54, **sums
    )
    write_system(
        folder / "polar" / "b",
        [2],
        TYPES[::-1],
        "HO",
        False,
        atom_dipole=18,
        atomic_polarizability=54,
        **sums,
    )
    copy_to_hdf5(data / "plain", folder / "plain.hdf5")
    (folder / "list").write_text("data/plain\ndata/clusters\n")
    (folder / "input.json").write_text(
        '{"model": {"descriptor": {}}, "learning_rate": {},'
        ' "training": {"training_data": {"systems": ["parameters"]}}}'
    )
    return folder


def show(*arrays):
    for array in map(np.asarray, arrays):
        print(array.shape, array.dtype, *(f"{value:.9f}" for value in array.ravel()))
