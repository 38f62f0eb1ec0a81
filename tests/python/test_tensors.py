"""Tensor and DPLR models, beyond what scripts/ compares with DeePMD-kit."""

import pickle

import numpy as np
import pytest
from cases import assert_close
from data_sets import FIXTURES, MODELS, TYPES, waters
from dpforce import DeepPotential
from dpforce.calculator import DP
from dpforce.infer import (
    DeepDipole,
    DeepEval,
    DeepGlobalPolar,
    DeepPolar,
    DeepPot,
    FrameError,
    calc_model_devi,
)

DIPOLE, POLAR = FIXTURES / "tensors" / "dipole.pb", FIXTURES / "tensors" / "polar.pb"
COORDS, CELLS = waters(2)


@pytest.mark.parametrize("path", [DIPOLE, POLAR])
def test_forces_are_minus_the_slope(path):
    model = pickle.loads(pickle.dumps(DeepPotential(path)))
    step = 1e-5 * np.random.default_rng(0).normal(size=COORDS.shape)
    ahead, behind = (model.eval(COORDS + s, CELLS, TYPES, atomic=False) for s in (step, -step))
    _, forces, _ = model.eval_full(COORDS, CELLS, TYPES)
    assert np.abs(ahead - behind).max() > 1e-7
    assert_close((behind - ahead) / 2, np.einsum("fcax,fax->fc", forces, step), 1e-10)


def test_padding_and_empty_input():
    dipole = DeepDipole(DIPOLE)
    padded = dipole.eval(np.concatenate([COORDS, COORDS], axis=1), CELLS, [*TYPES, *[-1] * 6])
    assert_close(padded, np.pad(dipole.eval(COORDS, CELLS, TYPES), [(0, 0), (0, 6), (0, 0)]), 1e-12)
    assert dipole.eval(COORDS[:0], CELLS[:0], TYPES).shape == (0, 6, 3)
    assert_close(dipole.eval_full(COORDS[:, :0], CELLS, [])[0], np.zeros((2, 3)), 0)


def test_global_polar_is_the_sum():
    by_atom = DeepPolar(POLAR).eval(COORDS, CELLS, TYPES)
    assert_close(DeepGlobalPolar(POLAR).eval(COORDS, CELLS, TYPES), by_atom.sum(axis=1), 1e-12)


def test_a_bad_frame_is_named():
    coords = COORDS.copy()
    coords[1, 0] = coords[1, 1]
    with pytest.raises(FrameError, match="^frame 1: atom . coincides"):
        DeepDipole(DIPOLE).eval(coords, CELLS, TYPES)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: DeepPot(DIPOLE), "gives dipoles, not energies"),
        (lambda: DP(POLAR), "gives polarizabilities, not energies"),
        (lambda: calc_model_devi(COORDS, CELLS, TYPES, [DeepEval(DIPOLE)]), "not energies"),
        (lambda: DeepPolar(DIPOLE), "gives dipoles, not polarizabilities"),
        (lambda: DeepDipole(MODELS / "water-0.pb"), "gives energies, not dipoles"),
    ],
)
def test_the_wrong_kind_of_model(use, message):
    with pytest.raises(ValueError, match=message):
        use()


def test_a_long_range_part_has_padding_but_no_clusters_and_nothing_by_atom():
    dp = DeepPot(FIXTURES / "tensors" / "dplr.pb")
    padded = dp.eval(np.concatenate([COORDS, COORDS], axis=1), CELLS, [*TYPES, *[-1] * 6])
    energies, forces, _ = dp.eval(COORDS, CELLS, TYPES)
    assert_close(padded[0], energies, 1e-9)
    assert_close(padded[1], np.pad(forces, [(0, 0), (0, 6), (0, 0)]), 1e-9)
    with pytest.raises(FrameError, match="^frame 0: "):
        dp.eval(COORDS, None, TYPES)
    with pytest.raises(NotImplementedError):
        dp.eval(COORDS, CELLS, TYPES, atomic=True)
