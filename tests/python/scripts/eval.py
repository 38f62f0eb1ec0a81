"""DeepPot's arguments in each form that DeePMD-kit takes, and its getters."""

import numpy as np
from data_sets import TYPES, show, waters
from dpforce.infer import DeepPot

coords, cells = waters(2)
dp = DeepPot("models/water-0.pb", auto_batch_size=False)
print(dp.get_type_map(), dp.get_ntypes(), dp.get_rcut(), dp.get_ntypes_spin(), dp.has_efield)
show(*dp.eval(coords, cells, TYPES, atomic=True))
show(*dp.eval(coords.reshape(2, -1).tolist(), cells.reshape(2, 9).tolist(), list(TYPES)))
show(*dp.eval(coords[0].astype(np.float32), None, TYPES[None]))

dp = DeepPot("models/fparam-aparam.pb")
print(dp.get_dim_fparam(), dp.get_dim_aparam(), dp.has_default_fparam(), dp.has_chg_spin_ebd())
aparam = np.linspace(0, 1, 36).reshape(2, 6, 3)
show(*dp.eval(coords, cells, TYPES, False, [[0.1, 0.2], [0.7, 0.4]], aparam)[:2])
show(dp.eval(coords, cells, TYPES, fparam=[0.1, 0.2], aparam=aparam[1])[0])
show(dp.eval(coords, cells, TYPES, fparam=[0.1, 0.2], aparam=aparam[1, 2])[0])

padded = np.array([[0, 1, 1, 1, 0, 1], [1, -1, 0, 0, 1, -1]])
coords[padded < 0] = 0
with DeepPot("models/pth-dpa1.pth") as dp:
    show(*dp.eval(coords, cells, padded, mixed_type=True, atomic=True)[:4])
show(*DeepPot("models/dpa3.pt").eval(coords, cells, padded, mixed_type=True))
