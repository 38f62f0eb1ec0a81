"""What the ASE calculator has beyond DeePMD-kit's, and that it never gives stale results."""

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.fd import calculate_numerical_stress
from cases import assert_close, read_case
from data_sets import MODELS, TYPES, waters
from dpforce.calculator import DP
from dpforce.infer import DeepPot

WATER = MODELS / "water-0.pb"
COORDS, CELLS = waters(2)


def two_molecules(calculator, **options):
    symbols = ["OH"[kind] for kind in TYPES]
    return Atoms(
        symbols, COORDS[0], calculator=calculator, **{"cell": CELLS[0], "pbc": True} | options
    )


def atoms_of(case):
    calculator = DP(case.model)
    symbols = np.array(calculator.dp.get_type_map())[case.types]
    return Atoms(symbols, case.coords, cell=case.cell, pbc=True, calculator=calculator)


def test_per_atom_energies_and_stresses():
    case = read_case("cases/five-elements")
    atoms = atoms_of(case)
    assert_close(atoms.get_forces(), case.forces)
    assert_close(atoms.get_potential_energies(), case.atom_energies)
    virials = case.atom_virials.reshape(-1, 3, 3)
    symmetric = (virials + virials.transpose(0, 2, 1)) / 2
    assert_close(atoms.get_stresses(voigt=False), -symmetric / atoms.get_volume(), 1e-8)


def test_stress_of_a_left_handed_cell():
    atoms = two_molecules(DP(WATER), cell=CELLS[0, ::-1])
    assert_close(atoms.get_stress(), calculate_numerical_stress(atoms, 1e-5), 1e-6)


@pytest.mark.parametrize("pbc", [(1, 1, 0), (0, 1, 0), (0, 0, 0)])
def test_no_images_where_there_is_no_period(pbc):
    """However thin the cell is along there, or if it has no vector."""
    calculator, open_rows = DP(WATER), np.logical_not(pbc)[:, None]
    wide = two_molecules(calculator, cell=np.where(open_rows, 10 * CELLS[0], CELLS[0]))
    energy, forces = wide.get_potential_energy(), wide.get_forces()
    for cell in (CELLS[0], np.where(open_rows, 0, CELLS[0])):
        atoms = two_molecules(calculator, cell=cell, pbc=pbc)
        assert_close(atoms.get_potential_energy(), energy, 1e-9)
        assert_close(atoms.get_forces(), forces, 1e-9)
    with pytest.raises(PropertyNotImplementedError):
        atoms.get_stress()


def test_every_change_is_seen():
    atoms = two_molecules(DP(MODELS / "fparam-aparam.pb"))
    atoms.info["fparam"] = np.array([0.1, 0.2])
    atoms.new_array("aparam", np.zeros((6, 3)))
    fresh = DeepPot(MODELS / "fparam-aparam.pb")
    changes = [
        lambda: atoms.rattle(0.01, seed=1),
        lambda: atoms.rattle(0.4, seed=2),
        lambda: atoms.info["fparam"].fill(0.7),
        lambda: atoms.arrays["aparam"].fill(0.3),
        lambda: atoms.numbers.put(1, 8),
        lambda: atoms.set_cell(CELLS[1]),
        lambda: atoms.set_pbc([1, 0, 1]),
        atoms.pop,
    ]
    energy = atoms.get_potential_energy()
    for change in changes:
        change()
        before, energy = energy, atoms.get_potential_energy()
        assert abs(energy - before) > 1e-5
        inputs = atoms.positions, atoms.cell * atoms.pbc[:, None], (atoms.numbers == 1).astype(int)
        expected = fresh.eval(*inputs, False, atoms.info["fparam"], atoms.arrays["aparam"])
        assert_close(energy, expected[0][0, 0], 1e-8)
        assert_close(atoms.get_forces(), expected[1][0], 1e-8)
        assert not atoms.calc.calculation_required(atoms, ["energy", "forces"])


def test_charge_and_spin():
    case = read_case("charged/dpa3-charge")
    atoms = atoms_of(case)
    assert_close(atoms.get_forces(), read_case("cases/passing/dpa3-charge").forces)
    atoms.info["charge_spin"] = -2, 3
    assert_close(atoms.get_forces(), case.forces)


def test_a_failure_leaves_no_results():
    atoms = two_molecules(DP(DeepPot(WATER)))
    energy = atoms.get_potential_energy()
    atoms.positions[1] = atoms.positions[0]
    for _ in range(2):
        with pytest.raises(ValueError, match="^atom [01] coincides"):
            atoms.get_potential_energy()
    atoms.positions = COORDS[0]
    assert_close(atoms.get_potential_energy(), energy, 1e-9)


def test_several_properties_at_once():
    case = read_case("cases/resnet-dt")
    properties = atoms_of(case).get_properties(["forces", "energies", "stress"])
    assert_close(properties["forces"], case.forces)
    assert_close(properties["energies"], case.atom_energies)


def test_bad_atoms():
    with pytest.raises(ValueError, match="Na is not in the model, whose elements are O H"):
        Atoms("Na", calculator=DP(WATER)).get_forces()
    with pytest.raises(ValueError, match="periodic along a cell vector that is zero"):
        Atoms("O", pbc=True, calculator=DP(WATER)).get_forces()
    with pytest.raises(ValueError, match="type_dict"):
        DP(MODELS / "release-0.pb")
    assert Atoms(calculator=DP(WATER)).get_forces().shape == (0, 3)


@pytest.mark.parametrize("name", ["a.traj", "a.xyz", "a.db"])
def test_results_can_be_saved(name, tmp_path):
    atoms = two_molecules(DP(WATER))
    stress = atoms.get_stress()
    ase.io.write(tmp_path / name, atoms)
    assert_close(ase.io.read(tmp_path / name).get_stress(), stress, 1e-12)
