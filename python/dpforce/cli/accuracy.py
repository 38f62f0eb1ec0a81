"""Prints a model's errors against labeled data, as `dp test` does."""

import argparse
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np

from ..data import Chunk, Reading, System, blaming
from ..frames import Results
from .comparison import Errors, Pair, compare
from .options import Parser, count, systems_at
from .progress import Job

RULE = "# " + "-" * 47
TENSOR = [first + second for first in "xyz" for second in "xyz"]
DETAIL_COLUMNS = {
    "e": ["e"],
    "e_peratom": ["e"],
    "f": ["fx", "fy", "fz"],
    "v": ["v" + axes for axes in TENSOR],
    "v_peratom": ["v" + axes for axes in TENSOR],
    "s": ["s" + axes for axes in TENSOR],
}


def _parser() -> Parser:
    parser = Parser("test", __doc__)
    parser.add_model()
    add, add_source = parser.add_argument, parser.sources.add_argument
    add_source("-f", "--datafile", type=Path, metavar="FILE", help="it has a path on each line")
    add_source("--train-data", type=Path, metavar="INPUT", help="the training data of input.json")
    add_source("--valid-data", type=Path, metavar="INPUT", help="its validation data")
    add("-n", "--numb-test", type=count, default=0, metavar="N", help="frames of each system")
    add("--shuffle-test", action="store_true", help="take those at random, not the first")
    add("-r", "--rand-seed", type=int, metavar="SEED")
    add("-a", "--atomic", action="store_true", help="compare the atoms' energies too")
    add("-d", "--detail-file", type=Path, metavar="PREFIX", help="write PREFIX.e.out and so on")
    add("--plot", type=Path, metavar="FILE", help="draw parity plots, as in parity.png")
    return parser


def _paths_in_input(path: Path, section: str) -> list[str]:
    with blaming(str(path)):
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix in (".yaml", ".yml"):
            import yaml

            settings = yaml.safe_load(text)
        else:
            settings = json.loads(text)
        data = settings.get("training", {}).get(section) or {}
        if not (systems := data.get("systems")):
            raise ValueError(f"it has no training.{section}.systems")
    roots = [path.parent / name for name in ([systems] if isinstance(systems, str) else systems)]
    if patterns := data.get("rglob_patterns"):
        found = {match for root in roots for pattern in patterns for match in root.rglob(pattern)}
        roots = sorted(match for match in found if (match / "type.raw").is_file())
    return [str(root) for root in roots]


def _paths(options: argparse.Namespace) -> list[str]:
    if options.datafile:
        lines = options.datafile.read_text(encoding="utf-8-sig").splitlines()
        paths = [line.strip() for line in lines if line.strip()]
    elif options.train_data:
        paths = _paths_in_input(options.train_data, "training_data")
    elif options.valid_data:
        paths = _paths_in_input(options.valid_data, "validation_data")
    else:
        paths = options.system or ["."]
    if not paths:
        raise ValueError(
            f"{options.datafile or options.train_data or options.valid_data} names no data"
        )
    return paths


def _sample(system: System, size: int, random: np.random.RandomState | None) -> System:
    """The first frames, or random ones in their own order."""
    drawn = None
    if random:
        with blaming(system.name):
            total = system.frame_count or sum(len(chunk.frames) for chunk in system.read())
        drawn = random.permutation(total)[:size]

    def read() -> Iterator[Chunk]:
        left = size
        for chunk in system.read():
            wanted = chunk.numbers < size if drawn is None else np.isin(chunk.numbers, drawn)
            if wanted.any():
                yield chunk.select(wanted)
            if not (left := left - int(wanted.sum())):
                return

    return replace(system, read=read, frame_count=min(size, system.frame_count or 0) or None)


class Details:
    """DeePMD-kit's files of labels beside predictions. A missing label is written as 0."""

    def __init__(self, prefix: Path, closing: ExitStack) -> None:
        self._prefix, self._closing = prefix, closing
        self._files: dict[str, TextIO] = {}

    def add(self, system: System, chunk: Chunk, results: Results, pairs: dict[str, Pair]) -> None:
        labels, counts = chunk.labels, chunk.frames.counts[:, None]
        rows = {}
        for name, label, prediction in (
            ("e", labels.energies, results.energies),
            ("f", labels.forces, results.forces),
            ("v", labels.virials, results.virials),
        ):
            label = np.zeros_like(prediction) if label is None else label
            rows[name] = np.column_stack([label, prediction])
        rows.update(e_peratom=rows["e"] / counts, v_peratom=rows["v"] / counts)
        if "s" in pairs:
            rows["s"] = np.hstack([pairs["s"].label, pairs["s"].prediction])
        for name, values in rows.items():
            header = ""
            if name not in self._files:
                path = self._prefix.with_suffix(f".{name}.out")
                self._files[name] = self._closing.enter_context(path.open("w", encoding="utf-8"))
                sides = (f"{side}_{of}" for side in ("data", "pred") for of in DETAIL_COLUMNS[name])
                header = f"{system.name}{' (eV/Å³)' * (name == 's')}: {' '.join(sides)}"
            np.savetxt(self._files[name], values, header=header)


def run(arguments: Sequence[str]) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    plot = None
    if options.plot:
        from .parity_plot import ParityPlot

        plot = ParityPlot(options.plot)
    model = parser.load_model(options.model, options)
    systems = systems_at(_paths(options), options, Reading(model, options.type_map, True))
    if options.numb_test:
        seed = None if options.rand_seed is None else options.rand_seed % 2**32
        random = np.random.RandomState(seed) if options.shuffle_test else None
        systems = [_sample(system, options.numb_test, random) for system in systems]
    print(f"# dpforce: {model.path.name}, {model.kind}, {model.describe_engine()}")
    job, overall = Job(systems), Errors()
    with ExitStack() as closing:
        details = options.detail_file and Details(options.detail_file, closing)
        for system in systems:
            errors, frame_count = Errors(), 0
            for chunk in job.chunks(system):
                if options.atomic and chunk.labels.atom_energies is None:
                    raise ValueError(f"{system.name}: --atomic needs the atoms' energies as labels")
                results = job.evaluate(model, chunk, options.atomic)
                pairs = compare(chunk, results)
                for summary in (errors, overall, plot):
                    if summary is not None:
                        summary.add(pairs)
                if details:
                    details.add(system, chunk, results, pairs)
                frame_count += len(chunk.frames)
            print("# ---------------output of dp test---------------")
            print(f"# testing system : {system.name}")
            print(
                f"# number of test data : {frame_count}",
                *errors.lines(),
                RULE,
                sep="\n",
                flush=True,
            )
    if not overall and (plot or not details):
        raise ValueError("the data has no energies, forces or virials to compare with")
    print("# ----------weighted average of errors-----------")
    print(f"# number of systems : {len(systems)}", *overall.lines(without="e_atom"), RULE, sep="\n")
    if plot:
        plot.save(overall)
