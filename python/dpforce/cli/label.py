"""Writes frames with a model's energies, forces and virials."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..data import Reading, System
from ..data.write_deepmd import DeepmdWriter
from .options import Parser, systems_at
from .progress import Job

ASE_SUFFIXES = (".xyz", ".extxyz", ".traj")


def _parser() -> Parser:
    parser = Parser("label", __doc__)
    parser.add_model()
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        help=f"a new file ({', '.join(ASE_SUFFIXES)}), or else a new folder of DeePMD-kit's data",
    )
    parser.add_argument("-a", "--atomic", action="store_true", help="add the atoms' energies")
    return parser


def _write_folders(output: Path, systems: Sequence[System], reading: Reading, atomic: bool) -> None:
    """The systems lie in `output` as they lay in their common folder."""
    names = [os.path.abspath(system.name.replace("#/", "/")) for system in systems]
    if len(set(names)) < len(names):
        raise ValueError("a system is given twice")
    job, common = Job(systems), os.path.commonpath(names)
    for system, name in zip(systems, names, strict=True):
        path = output / os.path.relpath(name, common)
        writer = DeepmdWriter(path, reading.model_names, system.same_atoms)
        for chunk in job.chunks(system):
            writer.write(chunk.frames, job.evaluate(reading.model, chunk, atomic))


def _write_file(output: Path, systems: Sequence[System], reading: Reading, atomic: bool) -> None:
    from ..data.write_ase import AseWriter

    reading.require_model_names()
    job = Job(systems)
    with closing(AseWriter(output, reading.model_names)) as writer:
        for system in systems:
            for chunk in job.chunks(system):
                writer.write(chunk, job.evaluate(reading.model, chunk, atomic))


def run(arguments: Sequence[str]) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    if os.path.lexists(options.output):
        raise ValueError(f"{options.output} exists, and labels are never overwritten")
    reading = Reading(parser.load_model(options.model, options), options.type_map)
    reading.model.require_output(0)
    systems = systems_at(options.system, options, reading)
    write = _write_file if options.output.suffix in ASE_SUFFIXES else _write_folders
    write(options.output, systems, reading, options.atomic)
