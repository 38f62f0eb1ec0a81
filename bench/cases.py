"""The cases of docs/performance.csv."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Case:
    deck: str
    model: str  # a file in the folder that --models names, or pair_style's arguments
    variables: dict[str, str] = field(default_factory=dict)
    commands: str = ""  # run after the deck
    ranks: int = 1
    partitions: int = 1  # each of that many ranks
    still: bool = False  # for a model whose forces would blow the atoms apart
    passes_messages: bool = False  # its model is the user's, and its blocks are short
    memory_from_cells: int = 0  # if given, memory per atom is the growth from so many cells


NPT = "unfix motion\nfix motion all npt temp 330 330 0.1 iso 1 1 1\n"
SLAB = "change_box all z scale 3\n"
PER_ATOM = """compute energy all pe/atom
compute stress all centroid/stress/atom NULL virial
variable outputs atom c_energy+c_stress[1]
compute sum all reduce sum v_outputs
fix outputs all ave/time 1 1 1 c_sum
"""
REPLICA = "velocity all create 330 $(1+extract_setting(universe_rank))\n"
BEAD = """unfix motion
timestep 0.00025
fix motion all pimd/langevin ensemble nvt temp 330 thermostat PILE_L 1234 tau 0.1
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


def still(case: Case) -> Case:
    return replace(case, still=True)


def for_checkpoint(case: Case, elements: str) -> Case:
    return replace(with_variables(case, elements=elements), model="model.pt", passes_messages=True)


def dpa4c(model: str, cells: int = 8) -> Case:
    return with_variables(water(cells, model=model), elements="O H")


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
    "replicas-192": replace(water(1, REPLICA), partitions=16),
    "beads-192": replace(water(1, REPLICA + BEAD), partitions=16),
    "committee-192": water(1, model=COMMITTEE),
    "committee-12288": water(4, model=COMMITTEE),
    **both_sizes("water-dpa1", water(4, model="water-dpa1.pb")),
    **both_sizes("water-dpa1-plain", water(8, model="water-dpa1-plain.pth")),
    **both_sizes("water-dpa1-compressed", water(8, model="water-dpa1-compressed.pth")),
    **both_sizes("water-compressed", water(8, model="water-compressed.pb")),
    # As it was compiled, this model gives forces that blow water apart.
    **both_sizes("water-pt2", with_variables(still(water(8, model="water.pt2")), elements="O H")),
    **both_sizes("water-radial", still(water(8, model="water-radial.pb"))),
    **both_sizes("tungsten", tungsten("tungsten.pb"), 5),
    **both_sizes("tungsten-angular", still(tungsten("tungsten-angular.pb")), 5),
    **both_sizes("copper-zbl", copper("copper-zbl.pb"), 4),
    **both_sizes("silicon", silicon("silicon.pb"), 3),
    **both_sizes("silicon-compressed", silicon("silicon-compressed.pb"), 3),
    **both_sizes("sic", Case("in.sic", "sic.pth"), 3),
    "dpa4c": dpa4c("water-dpa4c.pt"),
    "dpa4c-192": dpa4c("water-dpa4c.pt", 1),
    # Both sizes fill the workspaces, so the growth is all that further atoms cost.
    "dpa4c-330k": replace(dpa4c("water-dpa4c.pt", 12), memory_from_cells=8),
    "dpa4c-nano": still(dpa4c("dpa4c-nano.pt")),
    "dpa4c-air": still(dpa4c("dpa4c-air.pt")),
    "dpa4c-alloy": still(Case("in.five", "dpa4c-alloy.pt", {"elements": "Al Co Cr Fe Ni"})),
    "graph-192": for_checkpoint(water(1), "O H"),
    "graph-5184": for_checkpoint(replace(water(3), memory_from_cells=1), "O H"),
    "graph-slab": for_checkpoint(still(water(3, SLAB)), "O H"),
    # Beryllium has more atoms in a volume than water has; copper has fewer.
    "graph-metal": for_checkpoint(still(crystal("", "hcp", 2.286, 9.0122, 11)), "Be"),
    "graph-molecule": for_checkpoint(still(Case("in.molecule", "")), "C H O"),
}
