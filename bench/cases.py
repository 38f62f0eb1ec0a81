"""The cases of docs/performance.md."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    deck: str
    model: str  # a file in the folder that --models names, or pair_style's arguments
    variables: dict[str, str] = field(default_factory=dict)
    commands: str = ""  # run after the deck
    ranks: int = 1


NPT = "unfix motion\nfix motion all npt temp 330 330 0.1 iso 1 1 1\n"
SLAB = "change_box all z scale 3\n"
PER_ATOM = """compute energy all pe/atom
compute stress all centroid/stress/atom NULL virial
variable outputs atom c_energy+c_stress[1]
compute sum all reduce sum v_outputs
fix outputs all ave/time 1 1 1 c_sum
"""
COMMITTEE = " ".join(["water.pb"] * 4) + " out_freq 10"


def water(cells: int, commands: str = "", model: str = "water.pb", ranks: int = 1) -> Case:
    thermo = "thermo 10\n" if cells == 1 else ""
    return Case("in.water", model, {"cells": str(cells)}, thermo + commands, ranks)


CASES = {
    "water": water(8),
    "copper": Case("in.copper", "copper.pb"),
    "copper-8A": Case("in.copper", "copper-8A.pb"),
    "water-192": water(1),
    "water-192-npt": water(1, NPT),
    "water-1536": water(2),
    "water-12288": water(4),
    "water-1M": water(18),
    "water-20M": water(48),
    "npt": water(8, NPT),
    "slab": water(8, SLAB),
    "per-atom": water(8, PER_ATOM),
    "five-elements": Case("in.five", "five-elements.pb"),
    "odd-widths": water(8, model="odd-widths.pb"),
    "4-ranks": water(8, ranks=4),
    "committee-192": water(1, model=COMMITTEE),
    "committee-12288": water(4, model=COMMITTEE),
}
