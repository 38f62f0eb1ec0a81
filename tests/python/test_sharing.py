"""Threads, processes, pickles and Ctrl-C."""

import copy
import multiprocessing
import os
import pickle
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from ase import Atoms
from cases import assert_close, read_case
from data_sets import MODELS, TYPES, waters
from dpforce.calculator import DP
from dpforce.engine import Engine
from dpforce.infer import DeepPot, FrameError

CASE = read_case("cases/resnet-dt")
SHIFTS = range(8)


def forces_of(dp, shift):
    return dp.eval([CASE.coords + shift] * 2, CASE.cell, CASE.types)[1][1]


def forces_from_ase(atoms):
    atoms.positions += 1
    return atoms.get_forces()


def test_threads_share_a_model():
    with ThreadPoolExecutor(4) as pool:
        forces = list(pool.map(partial(forces_of, DeepPot(CASE.model)), SHIFTS))
    assert_close(forces, [CASE.forces] * len(SHIFTS))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_process_pool(method):
    """The parent has used OpenMP's threads before it starts the pool."""
    dp = DeepPot(CASE.model, threads=2)
    symbols = np.array(["O", "H"])[CASE.types]
    atoms = Atoms(symbols, CASE.coords, cell=CASE.cell, pbc=True, calculator=DP(dp))
    atoms.get_forces()
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        assert_close(list(pool.map(partial(forces_of, dp), SHIFTS)), [CASE.forces] * len(SHIFTS))
        assert_close(pool.submit(forces_from_ase, atoms).result(), CASE.forces)
        with pytest.raises(FrameError, match="^frame 0: .*not finite"):
            pool.submit(forces_of, dp, np.nan).result()


def test_a_forked_child_uses_the_engine_that_it_inherits():
    dp = DeepPot(CASE.model, threads=2)
    forces_of(dp, 0)
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: assert_close(forces_of(dp, 1), CASE.forces))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_child_of_a_process_with_a_gpu_is_told_to_spawn(monkeypatch):
    monkeypatch.setattr(Engine, "gpu_process", os.getppid())
    with pytest.raises(RuntimeError, match="'spawn'"):
        forces_of(DeepPot(CASE.model, device="auto"), 0)
    assert_close(forces_of(DeepPot(CASE.model, device="cpu"), 0), CASE.forces)


def test_a_pickle_keeps_the_options_and_finds_the_file(tmp_path, monkeypatch):
    case = read_case("heads/Solid")
    shutil.copy(case.model, tmp_path / "heads.pt")
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(DeepPot("heads.pt", head="Solid", precision="mixed"))
    monkeypatch.chdir("/")
    dp = pickle.loads(pickled)
    assert pickle.loads(pickled).model is dp.model
    assert dp.describe_device().startswith("mixed")
    assert_close(
        copy.deepcopy(dp).eval(case.coords, case.cell, case.types)[1][0], case.forces, 1e-4
    )


def test_a_pickle_refuses_another_model(tmp_path):
    path = shutil.copy(MODELS / "water-0.pb", tmp_path / "model.pb")
    pickled = pickle.dumps(DeepPot(path))
    shutil.copy(MODELS / "water-1.pb", path)
    with pytest.raises(OSError, match="has changed"):
        pickle.loads(pickled)


def test_a_closed_model_works_again():
    with DeepPot(CASE.model) as dp:
        forces_of(dp, 0)
    assert_close(forces_of(dp, 0), CASE.forces)


def test_ctrl_c_ends_a_batch():
    """The last frame is bad, so that a batch which runs on to it raises another exception."""
    dp = DeepPot(MODELS / "water-0.pb")
    coords, cells = waters(200_000)
    coords[-1, 0] = coords[-1, 1]
    expected = dp.eval(coords[:2], cells[:2], TYPES)
    handler = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        for seconds in (0.1, 0.13, 0.2):
            with pytest.raises(KeyboardInterrupt) as raised:
                signal.setitimer(signal.ITIMER_PROF, seconds)
                dp.eval(coords, cells, TYPES)
            assert raised.traceback[-1].name == "_watch"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
    assert all(map(np.array_equal, dp.eval(coords[:2], cells[:2], TYPES), expected))
