"""Each option of calc_model_devi, and its file."""

from pathlib import Path

import numpy as np
from data_sets import TYPES, show, waters
from dpforce.infer import DeepPot, calc_model_devi

coords, cells = waters(2)
models = [DeepPot(f"models/water-{index}.pb") for index in range(3)]
show(calc_model_devi(coords, cells, TYPES, models, "out", 10))
show(calc_model_devi(coords, None, TYPES, models, "out", atomic=True, relative=1))
# DeePMD-kit 3.2.0 has relative_v only for one frame at a time.
show(calc_model_devi(coords[1:], cells[1:], TYPES, models, relative_v=0.1))
random = np.random.default_rng(0)
real = {
    "energy": random.normal(-124, 1, (2, 1)),
    "force": random.normal(size=(2, 6, 3)),
    "virial": random.normal(size=(2, 9)),
}
show(calc_model_devi(coords, cells, TYPES, models, real_data=real, relative=0.5))
print(Path("out").read_text())
