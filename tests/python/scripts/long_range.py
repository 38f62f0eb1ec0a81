"""DeepPot and the calculator add a DPLR model's long-range part."""

import os

from ase import Atoms
from data_sets import TYPES, show, waters
from dpforce.calculator import DP
from dpforce.infer import DeepPot

os.chdir("tensors")  # DeePMD-kit needs the dipole model's own file too
coords, cells = waters(2)
show(*DeepPot("dplr.pb").eval(coords, cells, TYPES))
atoms = Atoms(["OH"[kind] for kind in TYPES], coords[0], cell=cells[0], pbc=True)
atoms.calc = DP("dplr.pb")
for positions in coords:
    atoms.positions = positions
    show(atoms.get_potential_energy(), atoms.get_forces(), atoms.get_stress())
