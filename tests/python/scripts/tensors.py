"""Dipoles and polarizabilities, and their derivatives."""

from data_sets import TYPES, show, waters
from dpforce.infer import DeepEval
from dpforce.infer.deep_dipole import DeepDipole
from dpforce.infer.deep_polar import DeepPolar

coords, cells = waters(2)
dipole = DeepDipole("tensors/dipole.pb")
print([int(kind) for kind in dipole.get_sel_type()], dipole.get_rcut())
show(dipole.eval(coords, cells, TYPES), dipole.eval(coords, None, TYPES, atomic=False))
show(*dipole.eval_full(coords, cells, TYPES, atomic=True))

polar = DeepEval("tensors/polar.pb")
print(isinstance(polar, DeepPolar), polar.get_type_map())
show(polar.eval(coords, cells, TYPES), *polar.eval_full(coords[:1], cells[:1], TYPES))
