"""The ctypes structs and constants are those of dpforce.h, as a C compiler sees it."""

import ctypes
import os
import subprocess
from importlib import metadata

import tomllib
from dpforce import c_api
from user_scripts import ROOT

STRUCTS = {
    "dpf_error": c_api.Error,
    "dpf_model_info": c_api.ModelInfo,
    "dpf_load_options": c_api.LoadOptions,
    "dpf_engine_options": c_api.EngineOptions,
    "dpf_engine_info": c_api.EngineInfo,
    "dpf_cell": c_api.Cell,
    "dpf_result": c_api.Result,
    "dpf_frame_batch": c_api.FrameBatch,
    "dpf_batch_result": c_api.BatchResult,
}


def facts():
    for name, struct in STRUCTS.items():
        yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
        # The header may take new fields out of `reserved`.
        for field in (field for field, _ in struct._fields_ if field != "reserved"):
            yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
            yield f"sizeof((({name} *)0)->{field}) == {getattr(struct, field).size}"
    for kind, words in (("DEVICE", c_api.DEVICES), ("PRECISION", c_api.PRECISIONS)):
        yield from (f"DPF_{kind}_{word.upper()} == {index}" for index, word in enumerate(words))
    yield f"DPF_ATOMS_MOVED == {c_api.ATOMS_MOVED}"
    for status in c_api.Status:
        yield f"DPF_{'ERROR_' * bool(status)}{status.name} == {status.value}"


def test_layout():
    source = '#include "dpforce.h"\n' + "".join(f'_Static_assert({f}, "{f}");\n' for f in facts())
    compiler = [os.environ.get("DPFORCE_TEST_CC", "cc"), "-fsyntax-only", "-x", "c", "-"]
    subprocess.run([*compiler, "-I", ROOT / "lib" / "include"], input=source, text=True, check=True)


def test_the_build_has_the_wheels_plugin_for_dpdata():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ours = metadata.distribution("dpforce").entry_points.select(group="dpdata.plugins")
    assert {point.name: point.value for point in ours} == project["entry-points"]["dpdata.plugins"]
