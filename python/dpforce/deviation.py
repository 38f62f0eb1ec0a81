"""How far the models of a committee are apart, and DeePMD-kit's file for that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from .frames import Floats, Frames, Labels, Results
from .model import Model

COLUMNS = [f"{kind}_devi_{of}" for of in "vf" for kind in ("max", "min", "avg")] + ["devi_e"]


@dataclass
class Deviation:
    by_frame: Floats  # [frames][COLUMNS]
    by_atom: Floats  # [atoms], of the force


def check_committee(models: Sequence[Model]) -> None:
    if not models:
        raise ValueError("a committee needs a model")
    first = models[0]
    for model in models:
        model.require_output(0)
        named = model.type_names and first.type_names
        if model.type_count != first.type_count or (named and model.type_names != first.type_names):
            raise ValueError(f"the type maps of {first.path} and {model.path} differ")


def _spread(members: Floats, center: Floats | None) -> tuple[Floats, Floats]:
    """The RMS distance of [members][...] from the center, or from their mean, and that center."""
    center = members.mean(axis=0) if center is None else center
    return np.sqrt(np.mean((members - center) ** 2, axis=0)), center


def measure_deviation(
    frames: Frames,
    members: Sequence[Results],
    labels: Labels,
    relative: float | None,
    relative_v: float | None,
) -> Deviation:
    """From each label that is there, or else from the committee's mean."""
    counts, starts = frames.counts, frames.starts()
    if not counts.all():
        raise ValueError("a frame with no atoms has no deviation")
    energies, _ = _spread(np.array([member.energies for member in members]), labels.energies)
    forces, force = _spread(np.array([member.forces for member in members]), labels.forces)
    virials, virial = _spread(np.array([member.virials for member in members]), labels.virials)
    by_atom = np.linalg.norm(forces, axis=1)
    if relative is not None:
        by_atom /= np.linalg.norm(force, axis=1) + relative
    virials /= counts[:, None]
    if relative_v is not None:
        virials /= (np.linalg.norm(virial, axis=1) / counts + relative_v)[:, None]
    columns = (
        virials.max(axis=1),
        virials.min(axis=1),
        np.sqrt(np.mean(virials**2, axis=1)),
        np.maximum.reduceat(by_atom, starts),
        np.minimum.reduceat(by_atom, starts),
        np.add.reduceat(by_atom, starts) / counts,
        energies / counts,
    )
    return Deviation(np.column_stack(columns), by_atom)


def write_header(file: TextIO, title: str, atomic: bool) -> None:
    names = COLUMNS + ["atm_devi_f(N)"] * atomic
    title = title.replace("\n", "\n# ")
    file.write(f"# {title}\n# {'step':10}" + "".join(f"{name:19}" for name in names) + "\n")


def write_rows(
    file: TextIO, steps: Sequence[int], frames: Frames, deviation: Deviation, atomic: bool
) -> None:
    for step, row, span in zip(steps, deviation.by_frame.tolist(), frames.spans(), strict=True):
        if atomic:
            row += deviation.by_atom[span].tolist()
        file.write(f"{step:12d}" + "%19.6e" * len(row) % tuple(row) + "\n")
