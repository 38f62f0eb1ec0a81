"""Adds a ZBL short-range table to a trained model of one element, for the benchmark.

usage: PYTHONPATH=tests/fixtures python bench/add_zbl.py MODEL ATOMIC_NUMBER NEW_MODEL

Needs DeePMD-kit, and a model from 2.0 or later, which holds its own settings.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from deepmd.tf.env import tf
from make_models import Floats, read_constants, write

BLEND = {"smin_alpha": 0.1, "sw_rmin": 0.8, "sw_rmax": 1.2}  # A
COULOMB = 14.399645  # eV A
SCREENING = [(0.18175, 3.19980), (0.50986, 0.94229), (0.28022, 0.40290), (0.02817, 0.20162)]


def zbl(number: int, distances: Floats) -> Floats:
    """The universal potential of Ziegler, Biersack and Littmark, in eV."""
    reduced = distances * 2 * number**0.23 / 0.46850
    screening = sum(share * np.exp(-decay * reduced) for share, decay in SCREENING)
    return np.asarray(COULOMB * number**2 / distances * screening)


def main(source: Path, number: int, target: Path) -> None:
    constants = read_constants(tf.GraphDef.FromString(source.read_bytes()))
    script: Any = constants["train_attr/training_script"]
    config = json.loads(script.item())["model"]
    config = {key: config[key] for key in ("type_map", "descriptor", "fitting_net")}
    rcut = config["descriptor"]["rcut"]
    distances = 0.005 * np.arange(1, round(rcut / 0.005) + 1)
    energies = zbl(number, distances)
    with tempfile.NamedTemporaryFile() as table:
        np.savetxt(table.name, np.column_stack([distances, energies - energies[-1]]))
        write(
            target, config | BLEND | {"use_srtab": table.name}, lambda name, _: constants.get(name)
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
