"""DeepPot on the fixtures, its options, and what it says of bad input."""

import subprocess
import sys

import dpdata
import numpy as np
import pytest
from cases import assert_close, read_case
from data_sets import FIXTURES, MODELS, TYPES, waters
from dpforce.infer import DeepPot, FrameError, calc_model_devi

COORDS, CELLS = waters(3)


@pytest.fixture(scope="module")
def dp():
    return DeepPot(MODELS / "water-0.pb")


@pytest.mark.parametrize(
    ("name", "options", "inputs"),
    [
        ("cases/five-elements", {}, {}),
        ("cases/fparam-aparam", {"device": "reference"}, {}),
        ("cases/resnet-dt", {"threads": 2}, {}),
        ("cases/passing/dpa2", {}, {}),
        ("cases/passing/dpa3-charge", {}, {}),
        ("charged/dpa3-charge", {}, {"charge_spin": [-2, 3]}),
        ("charged/dpa4c-charge", {}, {"charge_spin": [[-2, 3], [-2, 3]]}),
        ("heads/Solid", {"head": "Solid"}, {}),
        ("heads/Liquid", {"head": "Liquid"}, {}),
    ],
)
def test_fixture(name, options, inputs):
    case = read_case(name)
    coords = [case.coords, case.coords + case.cell[0] - 0.3]
    results = DeepPot(case.model, precision="double", **options).eval(
        coords, case.cell, case.types, True, case.fparam, case.aparam, **inputs
    )
    expected = (
        [case.energy],
        case.forces,
        case.virial,
        case.atom_energies[:, None],
        case.atom_virials,
    )
    for ours, theirs in zip(results, expected, strict=True):
        assert_close(ours, [theirs, theirs], 1e-6)


def test_default_fparam():
    dp = DeepPot(MODELS / "pth-dpa1.pth")
    assert dp.has_default_fparam()
    energies = [dp.eval(COORDS, CELLS, TYPES, fparam=f)[0] for f in (None, [0.25, 1.5], [1, 1])]
    assert_close(energies[0], energies[1], 0)
    assert np.all(np.abs(energies[0] - energies[2]) > 1e-3)


def test_variables_stand_in_for_keywords(monkeypatch):
    monkeypatch.setenv("DPFORCE_PRECISION", "mixed")
    monkeypatch.setenv("DPFORCE_HEAD", "Solid")
    assert DeepPot(MODELS / "pt-heads.pt").describe_device().startswith("mixed precision on CPU")
    assert DeepPot(MODELS / "water-0.pb", precision="double").describe_device().startswith("double")
    monkeypatch.setenv("DPFORCE_DEVICE", "cuda")
    with pytest.raises(ValueError, match="DPFORCE_DEVICE is 'cuda'"):
        DeepPot(MODELS / "water-0.pb")


def test_any_layout_in_memory(dp):
    expected = dp.eval(COORDS, CELLS, TYPES)
    read_only = np.frombuffer(b"1" + COORDS.tobytes(), offset=1)
    strided = np.repeat(COORDS, 2, axis=1)[:, ::2]
    for coords in (np.asfortranarray(COORDS), COORDS.astype(">f8"), read_only, strided):
        results = dp.eval(coords, np.asfortranarray(CELLS), TYPES.astype(np.uint8))
        assert all(map(np.array_equal, results, expected))


def test_no_frames_and_no_atoms(dp):
    shapes = [array.shape for array in dp.eval(COORDS[:0], CELLS[:0], TYPES)]
    assert shapes == [(0, 1), (0, 6, 3), (0, 9)]
    for coords, types in ((COORDS[:, :0], []), (COORDS, [-1] * 6)):
        energies, forces, virials = dp.eval(coords, CELLS, types)
        assert (energies.shape, forces.shape) == ((3, 1), coords.shape)
        assert not (energies.any() or forces.any() or virials.any())


def test_padding_changes_nothing(dp):
    expected = dp.eval(COORDS, CELLS, TYPES)
    padded = np.concatenate([COORDS[:, :2], COORDS], axis=1)
    energies, forces, _ = dp.eval(padded, CELLS, [-1, -1, *TYPES])
    assert_close(energies, expected[0], 1e-9)
    assert_close(forces, np.pad(expected[1], [(0, 0), (2, 0), (0, 0)]), 1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"coords": COORDS[:, :5]}, r"coords has the shape \(3, 5, 3\)"),
        ({"atom_types": TYPES[:3], "cells": None}, "coords has the shape"),
        ({"coords": COORDS.ravel()[:-1]}, "coords has the shape"),
        ({"cells": CELLS[:2]}, "cells has the shape"),
        ({"cells": np.ones((3, 3))}, "frame 0: the cell is flat"),
        ({"atom_types": list("OHHHOH")}, "whole numbers"),
        ({"atom_types": TYPES + 0.5}, "whole numbers"),
        ({"atom_types": TYPES + 2**32}, "whole numbers"),
        ({"atom_types": TYPES + 1}, "atom 1 has type 2, but the model's types are 0 to 1"),
        ({"atom_types": [TYPES] * 3}, "mixed_type=True"),
        ({"atom_types": [TYPES] * 2, "mixed_type": True}, "atom_types has 2 frames"),
        ({"atom_types": [TYPES, TYPES, TYPES - 2], "mixed_type": True}, "frame 2: atom 0 .* -2"),
        ({"fparam": [1.0]}, "takes no fparam"),
    ],
)
def test_bad_arguments(dp, changes, message):
    with pytest.raises(ValueError, match=message):
        dp.eval(**{"coords": COORDS, "cells": CELLS, "atom_types": TYPES, **changes})


def test_bad_parameters():
    dp = DeepPot(MODELS / "fparam-aparam.pb")
    with pytest.raises(ValueError, match="fparam has 3 numbers, but needs 3 x 2 or 2"):
        dp.eval(COORDS, CELLS, TYPES, fparam=[1, 2, 3], aparam=[1, 2, 3])
    with pytest.raises(ValueError, match="fparam"):
        dp.eval(COORDS, CELLS, TYPES, aparam=[1, 2, 3])
    with pytest.raises(ValueError, match="aparam"):
        dp.eval(COORDS, CELLS, TYPES, fparam=[1, 2])


@pytest.mark.parametrize(
    ("position", "reason"), [(np.nan, "not finite"), (COORDS[1, 0], "coincides")]
)
def test_a_bad_frame_is_named(dp, position, reason):
    expected = dp.eval(COORDS, CELLS, TYPES)
    coords = COORDS.copy()
    coords[1, 4] = position
    with pytest.raises(FrameError, match=f"^frame 1: atom [04] .*{reason}") as raised:
        dp.eval(coords, CELLS, TYPES)
    assert raised.value.frame == 1
    assert all(map(np.array_equal, dp.eval(COORDS, CELLS, TYPES), expected))


@pytest.mark.parametrize(
    ("path", "exception", "message"),
    [
        (MODELS / "absent.pb", OSError, "absent.pb: cannot read"),
        (MODELS, OSError, "models"),
        (FIXTURES / "README.md", OSError, "README.md"),
        (FIXTURES / "refused" / "atom-ener-fparam.pb", NotImplementedError, "not supported"),
        (f"{MODELS}/water-0.pb\0.old", ValueError, "null character"),
    ],
)
def test_bad_models(path, exception, message):
    with pytest.raises(exception, match=message):
        DeepPot(path)


def test_an_unknown_head():
    with pytest.raises(ValueError, match="Solid"):
        DeepPot(MODELS / "pt-heads.pt", head="Gas")


def test_a_small_sel_is_warned_of_once():
    case = read_case("cases/overflow")
    dp = DeepPot(case.model)
    with pytest.warns(RuntimeWarning, match="sel is too small") as caught:
        forces = [dp.eval(case.coords, case.cell, case.types)[1][0] for _ in range(2)]
    assert_close(forces, [case.forces] * 2)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_committee_must_agree_on_types(dp):
    with pytest.raises(ValueError, match="type maps .* differ"):
        calc_model_devi(COORDS, CELLS, TYPES, [dp, DeepPot(MODELS / "five-elements.pb")])


def test_dpdata_goes_by_names_and_keeps_its_order():
    case = read_case("cases/trained")
    data = {
        "atom_names": ["Xe", "H", "O"],
        "atom_numbs": [0, int(case.types.sum()), int((case.types == 0).sum())],
        "atom_types": 2 - case.types,
        "orig": np.zeros(3),
        "coords": case.coords[None],
        "cells": case.cell[None],
    }
    labeled = dpdata.System(data=data).predict(case.model, driver="dpforce", precision="double")
    assert labeled["atom_names"] == ["Xe", "H", "O"]
    assert_close(labeled["energies"], [case.energy], 1e-6)
    assert_close(labeled["forces"][0], case.forces)
    assert_close(labeled["virials"].ravel(), case.virial, 1e-6)
    data["atom_names"] = ["H", "Xe", "O"]
    with pytest.raises(ValueError, match="Xe is not in the model, whose elements are O H"):
        dpdata.System(data=data).predict(case.model, driver="dpforce")


@pytest.mark.parametrize(
    "script",
    [
        (
            "import dpforce.infer, dpforce.cli.accuracy, dpforce.cli.label, dpforce.cli.model_devi\n"
            "assert not {'ase', 'dpdata', 'h5py', 'matplotlib', 'scipy'} & set(sys.modules)"
        ),
        "import dpforce.lammps_hook, dpforce.cli; assert 'numpy' not in sys.modules",
        "import dpdata; assert 'dpforce.c_api' not in sys.modules",
        "import dpforce.driver, dpdata; dpdata.driver.Driver.get_driver('dpforce')",
    ],
)
def test_imports(script):
    subprocess.run([sys.executable, "-c", "import sys\n" + script], check=True)
