"""Appends a committee's deviation on each frame to a file, as `dp model-devi` does."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import Chunk, Reading, System
from ..deviation import check_committee, measure_deviation, write_header, write_rows
from ..frames import Labels
from .options import Parser, count, level, systems_at
from .progress import Job


def _parser() -> Parser:
    parser = Parser("model-devi", __doc__)
    add = parser.add_argument
    models = [f"graph.{index:03}" for index in range(4)]
    add("-m", "--models", nargs="+", default=models, help="(default: graph.000.* to graph.003.*)")
    add("-o", "--output", default="model_devi.out", help="(default: model_devi.out)")
    add("-f", "--frequency", type=count, default=1, metavar="N", help="steps between frames")
    add("--real_error", action="store_true", help="measure from the labels, not from the mean")
    add("--atomic", action="store_true", help="add each atom's deviation of force")
    add("--relative", type=level, metavar="LEVEL", help="divide by the force's size plus this")
    add("--relative_v", type=level, metavar="LEVEL", help="the same for the virial")
    return parser


def _real_labels(system: System, chunk: Chunk) -> Labels:
    labels = chunk.labels
    if labels.energies is None or labels.forces is None:
        raise ValueError(f"{system.name}: --real_error needs energies and forces as labels")
    if labels.virials is not None:
        return labels
    warnings.warn("a missing virial counts as 0, as in DeePMD-kit", stacklevel=1)
    return replace(labels, virials=np.zeros((len(chunk.frames), 9)))


def _warn_of_bad_frame(message: str) -> None:
    warnings.warn(f"{message}; its row is inf", stacklevel=1)


def run(arguments: Sequence[str]) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    models = [parser.load_model(path, options) for path in options.models]
    check_committee(models)
    inputs = {(m.fparam_count, m.aparam_count, m.takes_charge_spin) for m in models}
    if len(inputs) > 1:
        raise ValueError("the models do not take the same parameters")
    named = next((model for model in models if model.type_names), models[0])
    reading = Reading(named, options.type_map, options.real_error)
    systems = systems_at(options.system, options, reading)
    job = Job(systems, len(models))
    with open(options.output, "a", encoding="utf-8", errors="surrogateescape") as file:
        for system in systems:
            write_header(file, system.name, options.atomic)
            for chunk in job.chunks(system):
                labels = _real_labels(system, chunk) if options.real_error else Labels()
                members = [job.evaluate(m, chunk, on_bad_frame=_warn_of_bad_frame) for m in models]
                deviation = measure_deviation(
                    chunk.frames, members, labels, options.relative, options.relative_v
                )
                # DP-GEN counts a frame with inf as failed, but stops at NaN.
                for values in (deviation.by_frame, deviation.by_atom):
                    values[np.isnan(values)] = np.inf
                steps = (chunk.numbers * options.frequency).tolist()
                write_rows(file, steps, chunk.frames, deviation, options.atomic)
                file.flush()
