"""Makes two models for timing only, from the trained embeddings of water.pb and tungsten.pb.

usage: PYTHONPATH=tests/fixtures python bench/make_parts.py FOLDER

Needs DeePMD-kit. Their tables are of a real size, but their forces mean nothing, so their cases
hold the atoms still.
"""

import re
import sys
from pathlib import Path

from make_models import Floats, Water, write


def write_radial(folder: Path) -> None:
    """water.pb's embeddings as se_e2_r."""
    water = Water(folder / "water.pb")

    def value_of(name: str, shape: list[int]) -> Floats | None:
        if re.search("descrpt_attr/t_", name):
            return water.values[name][:, ::4]
        return water.values[name] if "filter" in name else None

    config = water.config(["O", "H"], water.sel, water.axis, water.fitting)
    config["descriptor"]["type"] = "se_e2_r"
    del config["descriptor"]["axis_neuron"]
    write(folder / "water-radial.pb", config, value_of)


def write_angular_part(folder: Path) -> None:
    """tungsten.pb without its se_e3 part."""
    hybrid = Water(folder / "tungsten.pb", suffix="_se_a")

    def value_of(name: str, shape: list[int]) -> Floats | None:
        if name == "layer_0_type_0/matrix":
            return hybrid.values[name][: shape[0]]
        return hybrid.values.get(name)

    config = hybrid.config(["W"], hybrid.sel, hybrid.axis, hybrid.fitting)
    write(folder / "tungsten-angular.pb", config, value_of)


if __name__ == "__main__":
    write_radial(Path(sys.argv[1]))
    write_angular_part(Path(sys.argv[1]))
