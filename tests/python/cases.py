"""Reads the cases of tests/fixtures, whose results are DeePMD-kit's, with its virials transposed."""

from types import SimpleNamespace

import numpy as np
from data_sets import FIXTURES


def read_case(name):
    path = FIXTURES / f"{name}.txt"
    model, *lines = path.read_text().splitlines()
    counts, frame, totals = (np.array(line.split(), float) for line in lines[:3])
    rows, aparam_count = np.loadtxt(lines[3:]), int(counts[2])
    return SimpleNamespace(
        model=path.parent / model,
        cell=frame[:9].reshape(3, 3),
        fparam=frame[9:] if counts[1] else None,
        types=rows[:, 0].astype(int),
        coords=rows[:, 1:4],
        aparam=rows[:, 4 : 4 + aparam_count] if aparam_count else None,
        energy=totals[0],
        virial=totals[1:].reshape(3, 3).T.ravel(),
        atom_energies=rows[:, -13],
        forces=rows[:, -12:-9],
        atom_virials=rows[:, -9:].reshape(-1, 3, 3).transpose(0, 2, 1).reshape(-1, 9),
    )


def assert_close(ours, expected, tolerance=1e-7):
    np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance, equal_nan=False)
