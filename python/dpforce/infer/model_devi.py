"""DeePMD-kit's interface to model deviation."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..deviation import check_committee, measure_deviation, write_header, write_rows
from ..frames import Floats, Labels, spread
from .deep_pot import DeepPot


def calc_model_devi(
    coord: ArrayLike,
    box: ArrayLike | None,
    atype: ArrayLike,
    models: Sequence[DeepPot],
    fname: str | os.PathLike[str] | None = None,
    frequency: int = 1,
    mixed_type: bool = False,
    fparam: ArrayLike | None = None,
    aparam: ArrayLike | None = None,
    real_data: Mapping[str, ArrayLike] | None = None,
    atomic: bool = False,
    relative: float | None = None,
    relative_v: float | None = None,
    *,
    charge_spin: ArrayLike | None = None,
) -> Floats:
    """Returns a row for each frame, and appends the rows to the file `fname` if there is one.

    The columns are the step (the frame's index times `frequency`), max_devi_v, min_devi_v,
    avg_devi_v, max_devi_f, min_devi_f, avg_devi_f and devi_e. `atomic` adds each atom's deviation
    of force. The frames are given as to `DeepPot.eval`.

    real_data: "energy" and "virial", both divided by the number of atoms, and "force". The rows are
        then RMS errors against these.
    relative, relative_v: divide a deviation of force, or of virial, by its size plus this level.
    """
    check_committee([member.model for member in models])
    results = []
    for member in models:
        frames, atoms = member.make_frames(
            coord, box, atype, fparam, aparam, mixed_type, charge_spin
        )
        results.append(member.model.evaluate(frames))
    count, labels = len(frames), Labels()
    if real_data is not None:
        labels = Labels(
            spread("the real energy", real_data["energy"], count, 1)[:, 0] * atoms,
            spread("the real force", real_data["force"], count, 3 * atoms).reshape(-1, 3),
            spread("the real virial", real_data["virial"], count, 9) * atoms,
        )
    deviation = measure_deviation(frames, results, labels, relative, relative_v)
    steps = np.arange(count) * frequency
    if fname:
        with open(fname, "a", encoding="utf-8") as file:
            write_header(file, "", atomic)
            write_rows(file, steps.astype(np.int64).tolist(), frames, deviation, atomic)
    by_atom = [deviation.by_atom.reshape(count, atoms)] if atomic else []
    return np.column_stack([steps, deviation.by_frame, *by_atom])
