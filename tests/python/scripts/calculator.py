"""The calculator on a crystal, a slab and a cluster, with parameters, and through dynamics."""

from ase import Atoms, units
from ase.md.verlet import VelocityVerlet
from data_sets import TYPES, show, waters
from dpforce.calculator import DP

coords, cells = waters(1)
calculator = DP(model="models/water-0.pb")
atoms = Atoms(["OH"[kind] for kind in TYPES], coords[0], cell=cells[0], pbc=True)
atoms.calc = calculator
show(atoms.get_potential_energy(force_consistent=True), atoms.get_forces(), atoms.get_stress())
show(calculator.get_property("virial", atoms))

# Fast enough to outrun the skin several times.
atoms.set_velocities(0.03 * (coords[0] - 1) / units.fs)
VelocityVerlet(atoms, 0.5 * units.fs).run(40)
show(atoms.get_potential_energy(), atoms.positions)

atoms.positions, atoms.pbc = coords[0], [True, True, False]
atoms.cell[2] = [0, 0, 30]
show(atoms.get_potential_energy(), atoms.get_forces(), atoms.get_stress())
atoms.pbc = False
show(atoms.get_potential_energy(), atoms.get_forces())

atoms.calc = DP("models/fparam-aparam.pb", type_dict={"O": 1, "H": 0})
atoms.info.update(fparam=[0.3, 0.6], aparam=[0.1, 0.2, 0.9])
show(atoms.get_potential_energy(), atoms.get_forces())
