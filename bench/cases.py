"""The cases of docs/performance.md."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Case:
    deck: str
    model: str  # a file in the folder that --models names, or pair_style's arguments
    variables: dict[str, str] = field(default_factory=dict)
    commands: str = ""  # run after the deck
    ranks: int = 1


NPT = "unfix motion\nfix motion all npt temp 330 330 0.1 iso 1 1 1\n"
STILL = "unfix motion\n"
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


def crystal(model: str, lattice: str, spacing: float, mass: float, cells: int) -> Case:
    values = {"lattice": lattice, "spacing": spacing, "mass": mass, "cells": cells}
    return Case("in.crystal", model, {name: str(value) for name, value in values.items()})


def copper(model: str, cells: int = 30) -> Case:
    return crystal(model, "fcc", 3.615, 63.546, cells)


def tungsten(model: str) -> Case:
    return crystal(model, "bcc", 3.165, 183.84, 37)


def silicon(model: str) -> Case:
    return crystal(model, "diamond", 5.431, 28.0855, 23)


def with_variables(case: Case, **variables: str) -> Case:
    return replace(case, variables={**case.variables, **variables})


def both_sizes(name: str, case: Case, small_cells: int = 1) -> dict[str, Case]:
    """The case, and NAME-small with about 200 atoms."""
    return {name: case, f"{name}-small": with_variables(case, cells=str(small_cells))}


CASES = {
    "water": water(8),
    "copper": copper("copper.pb"),
    "copper-256": copper("copper.pb", 4),
    "copper-1372": copper("copper.pb", 7),
    "copper-8A": copper("copper-8A.pb"),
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
    **both_sizes("water-dpa1", water(4, model="water-dpa1.pb")),
    **both_sizes("water-dpa1-plain", water(8, model="water-dpa1-plain.pth")),
    **both_sizes("water-dpa1-compressed", water(8, model="water-dpa1-compressed.pth")),
    **both_sizes("water-compressed", water(8, model="water-compressed.pb")),
    # As it was compiled, this model gives forces that blow water apart.
    **both_sizes("water-pt2", with_variables(water(8, STILL, "water.pt2"), elements="O H")),
    **both_sizes("water-radial", water(8, STILL, "water-radial.pb")),
    **both_sizes("tungsten", tungsten("tungsten.pb"), 5),
    **both_sizes("tungsten-angular", replace(tungsten("tungsten-angular.pb"), commands=STILL), 5),
    **both_sizes("copper-zbl", copper("copper-zbl.pb"), 4),
    **both_sizes("silicon", silicon("silicon.pb"), 3),
    **both_sizes("silicon-compressed", silicon("silicon-compressed.pb"), 3),
    **both_sizes("sic", Case("in.sic", "sic.pth"), 3),
}
