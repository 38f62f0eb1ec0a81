"""Times the Python package: batches through DeepPot.eval, and a step of ASE's calculator.

    PYTHONPATH=build/lib/python python3 bench/time_python.py [CASE...] [--dpa3 model.pt]

Each figure is the median of the repeats, after a call that builds the tables. "library" is the part
spent in dpf_evaluate_batch. With --peer the same frames go through DeePMD-kit too.
"""

import argparse
import importlib
import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from dpforce import c_api
from dpforce.frames import Floats, Ints
from dpforce.infer import DeepPot

ROOT = Path(__file__).parent.parent
WATER = ROOT / "examples" / "water"
SIDE = 12.4292  # A, of water.data
RANDOM = np.random.default_rng(1)


@dataclass
class Batch:
    coords: Floats  # [frames][atoms][3]
    cells: Floats | None
    types: Ints


def read_atoms(path: Path) -> tuple[Floats, Ints]:
    lines = path.read_text().split("Atoms # atomic")[1].strip().split("\n\n")[0].splitlines()
    rows = np.loadtxt(lines)
    return rows[:, 2:5], rows[:, 1].astype(np.int32) - 1


def shaken(positions: Floats, types: Ints, side: float | None, count: int) -> Batch:
    coords = positions + RANDOM.normal(0, 0.02, (count, *positions.shape))
    if side is None:
        return Batch(coords, None, types)
    scales = RANDOM.uniform(0.99, 1.01, (count, 1, 1))
    return Batch(coords * scales, side * np.eye(3) * scales, types)


def water(count: int, cells: int = 1) -> Batch:
    positions, types = read_atoms(WATER / "water.data")
    corners = SIDE * np.array(list(itertools.product(range(cells), repeat=3)))
    positions = (corners[:, None] + positions).reshape(-1, 3)
    return shaken(positions, np.tile(types, cells**3), SIDE * cells, count)


def small_water(count: int) -> Batch:
    """Six molecules and a hydroxyl on a grid, at the density of the liquid: 20 atoms."""
    side = SIDE * (20 / 192) ** (1 / 3)
    oxygens = side / 2 * np.array(list(itertools.product(range(2), repeat=3)))[:7]
    molecule = np.array([[0, 0, 0], [0.76, 0.59, 0], [-0.76, 0, 0.59]])
    positions = (oxygens[:, None] + molecule).reshape(-1, 3)[:20]
    return shaken(positions, np.array([0, 1, 1] * 7, np.int32)[:20], side, count)


def molecules(count: int) -> Batch:
    """Nonanol, with O in place of C so that a model of water runs it."""
    positions, types = read_atoms(ROOT / "bench" / "decks" / "nonanol.data")
    return shaken(positions, (types == 1).astype(np.int32), None, count)


def count_edges_and_angles(batch: Batch, edge_cutoff: float, angle_cutoff: float) -> float:
    """In the whole batch, from up to 8 frames. A cell must be over twice the cutoff wide."""
    total, sample = 0, batch.coords[:8]
    for index, positions in enumerate(sample):
        for center in positions:
            offsets = positions - center
            if batch.cells is not None:
                side = batch.cells[index, 0, 0]
                offsets -= side * np.round(offsets / side)
            distances = np.linalg.norm(offsets, axis=1)
            total += (distances < edge_cutoff).sum() - 1
            total += ((distances < angle_cutoff).sum() - 1) ** 2
    return int(total) * len(batch.coords) / len(sample)


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.clock = time.process_time if options.cpu_time else time.perf_counter
        self.in_library = 0.0
        evaluate = c_api.library.dpf_evaluate_batch

        def timed(*arguments: object) -> object:
            start = self.clock()
            status = evaluate(*arguments)
            self.in_library += self.clock() - start
            return status

        c_api.library.dpf_evaluate_batch = timed  # type: ignore[attr-defined]

    def time(self, name: str, call: Callable[[], object], per: float, unit: str) -> float:
        call()
        totals, parts = [], []
        for _ in range(self.options.repeats):
            self.in_library, start = 0.0, self.clock()
            call()
            totals.append((self.clock() - start) / per)
            parts.append(self.in_library / per)
        total, part = statistics.median(totals), statistics.median(parts)
        print(f"{name:34}{total:10.4f} {unit}" + f" (library {part:.4f})" * (part > 0), flush=True)
        return total

    def compare(self, name: str, run: Callable[[str, Callable[..., Any]], float], of: str) -> None:
        """`of` is a class, by its path in both packages."""
        module, kind = of.split(".")
        ours = run(name, getattr(importlib.import_module(f"dpforce.{module}"), kind))
        if self.options.peer:
            peer = getattr(importlib.import_module(f"deepmd.{module}"), kind)
            print(f"{'  times faster':34}{run('  DeePMD-kit', peer) / ours:10.1f}")

    def evaluate(self, name: str, dp: DeepPot, batch: Batch, per: float, unit: str) -> float:
        return self.time(name, lambda: dp.eval(batch.coords, batch.cells, batch.types), per, unit)

    def batch(self, batch: Batch) -> None:
        frames, atoms, _ = batch.coords.shape

        def run(name: str, kind: Callable[..., Any]) -> float:
            dp = kind(self.options.model)
            return self.evaluate(name, dp, batch, frames * atoms * 1e-6, "us/atom")

        self.compare(f"{frames} frames of {atoms} atoms", run, "infer.DeepPot")

    def ase(self) -> None:
        """Atoms move as at 330 K with 0.5 fs steps, so that neighbors are found again as often."""
        from ase import Atoms

        start, steps = water(1), self.options.steps
        velocities = RANDOM.normal(0, 0.008, start.coords[0].shape)  # A a step
        path = [start.coords[0] + 20 * np.sin(step / 20) * velocities for step in range(steps)]

        def run(name: str, kind: Callable[..., Any]) -> float:
            atoms = Atoms(np.array(["O", "H"])[start.types], cell=[SIDE] * 3, pbc=True)
            atoms.calc = kind(self.options.model)

            def move() -> None:
                for positions in path:
                    atoms.positions = positions
                    atoms.get_forces()
                    atoms.get_potential_energy()

            return self.time(name, move, steps * 1e-3, "ms/step")

        self.compare("ASE, 192 atoms", run, "calculator.DP")

    def dpa3(self) -> None:
        dp, costs = DeepPot(self.options.dpa3), []
        for name, batch in (
            (f"DPA-3, {self.options.frames // 5} molecules", molecules(self.options.frames // 5)),
            (f"DPA-3, {192 * self.options.cells**3} atoms", water(1, self.options.cells)),
        ):
            work = count_edges_and_angles(batch, dp.get_rcut(), self.options.angle_cutoff)
            costs.append(self.evaluate(name, dp, batch, work * 1e-9, "ns/edge or angle"))
        print(f"{'  molecules over the large system':34}{costs[0] / costs[1]:10.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help="of water, small, ase and dpa3 (default: all)")
    parser.add_argument("--model", default=str(WATER / "water.pb"), help="of types O and H")
    parser.add_argument("--dpa3", default=str(ROOT / "examples" / "dpa3" / "water-dpa3.pt"))
    parser.add_argument("--angle-cutoff", type=float, default=2.4, help="a_rcut of that model")
    parser.add_argument("--cells", type=int, default=3, help="along each side of its large system")
    parser.add_argument("--frames", type=int, default=10000)
    parser.add_argument("--steps", type=int, default=1000, help="of ASE")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="in place of the wall clock")
    parser.add_argument("--peer", action="store_true")
    options = parser.parse_args()
    bench = Bench(options)
    cases = {
        "water": lambda: bench.batch(water(options.frames)),
        "small": lambda: bench.batch(small_water(options.frames)),
        "ase": bench.ase,
        "dpa3": bench.dpa3,
    }
    if unknown := set(options.cases) - set(cases):
        parser.error(f"there is no case {unknown.pop()}")
    print(DeepPot(options.model).describe_device())
    for name in options.cases or cases:
        cases[name]()


if __name__ == "__main__":
    main()
