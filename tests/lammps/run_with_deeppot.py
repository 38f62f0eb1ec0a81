"""Runs a deck in LAMMPS's Python module, with forces from DeePMD-kit's DeepPot.

    python run_with_deeppot.py DECK OUT

DeePMD-kit's pair style takes DPA-4 only once it is compiled. Here `fix external` stands for it. The
deck sets the variable `model`, has a periodic box, and numbers its types as the model does.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from deepmd.infer import DeepPot
from lammps import lammps


def commands(deck: Path) -> Iterator[str]:
    for line in deck.read_text().replace("&\n", "").splitlines():
        if line.startswith("include "):
            yield from commands(Path(line.split()[1]))
        else:
            yield line


def add_forces(lmp: Any) -> None:
    potential = DeepPot(lmp.extract_variable("model"))

    def evaluate(_: Any, step: int, count: int, ids: Any, positions: Any, forces: Any) -> None:
        low, high, xy, yz, xz, *_ = lmp.extract_box()
        cell = np.diag(np.subtract(high, low)) + np.array([[0, 0, 0], [xy, 0, 0], [xz, yz, 0]])
        types = lmp.numpy.extract_atom("type")[:count] - 1
        energy, found, virial = potential.eval(positions[None, :count], cell[None], types)
        forces[:count] = found[0]
        lmp.fix_external_set_energy_global("model", energy.item())
        lmp.fix_external_set_virial_global("model", list(virial[0, [0, 4, 8, 1, 2, 5]]))

    lmp.commands_list(
        ["pair_style zero 1", "pair_coeff * *", "fix model all external pf/callback 1 1"]
    )
    lmp.set_fix_external_callback("model", evaluate)


def main(deck: str, out: str) -> None:
    lmp = lammps(cmdargs=["-var", "out", out, "-log", "none", "-screen", "none", "-nocite"])
    for command in commands(Path(deck)):
        if command.startswith("pair_style"):
            add_forces(lmp)
        elif not command.startswith("pair_coeff"):
            lmp.command(command)


if __name__ == "__main__":
    main(*sys.argv[1:])
