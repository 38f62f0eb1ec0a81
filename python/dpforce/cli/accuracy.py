"""Prints a model's errors against labeled data, as `dp test` does."""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data import Chunk, Reading, System, blaming
from .comparison import DetailFiles, Errors
from .energy_errors import EnergyTest
from .options import Parser, count, systems_at
from .progress import Job
from .tensor_errors import TensorTest

RULE = "# " + "-" * 47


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
    add("-a", "--atomic", action="store_true", help="compare the atoms' energies or tensors")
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


def run(arguments: Sequence[str]) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    plot = None
    if options.plot:
        from .parity_plot import ParityPlot

        plot = ParityPlot(options.plot)
    model = parser.load_model(options.model, options)
    reading = Reading(model, options.type_map, with_labels=True, atomic=options.atomic)
    systems = systems_at(_paths(options), options, reading)
    if options.numb_test:
        seed = None if options.rand_seed is None else options.rand_seed % 2**32
        random = np.random.RandomState(seed) if options.shuffle_test else None
        systems = [_sample(system, options.numb_test, random) for system in systems]
    print(f"# dpforce: {model.path.name}, {model.kind}, {model.describe_engine()}")
    details = options.detail_file and DetailFiles(options.detail_file)
    test = TensorTest(reading, details) if model.tensor_size else EnergyTest(reading, details)
    job, overall = Job(systems), Errors()
    for system in systems:
        errors, frame_count = Errors(), 0
        for chunk in job.chunks(system):
            pairs = test.compare(job, system, chunk)
            for summary in (errors, overall, plot):
                if summary is not None:
                    summary.add(pairs)
            frame_count += len(chunk.frames)
        print("# ---------------output of dp test---------------")
        print(f"# testing system : {system.name}")
        print(f"# number of test data : {frame_count}")
        print(*test.lines(errors, is_overall=False), RULE, sep="\n", flush=True)
    if not overall and (plot or not details):
        wanted = (
            "atoms of the model's sel_type" if model.tensor_size else "energies, forces or virials"
        )
        raise ValueError(f"the data has no {wanted} to compare with")
    print("# ----------weighted average of errors-----------")
    print(f"# number of systems : {len(systems)}")
    print(*test.lines(overall, is_overall=True), RULE, sep="\n")
    if plot:
        plot.save(overall)
