"""What the package uses of dpforce.h, in ctypes. Each call releases the GIL."""

import ctypes
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_size_t,
    c_uint64,
    c_void_p,
    py_object,
)
from enum import IntEnum

from .native import LIBRARY

MAX_TYPES = 127
ATOMS_MOVED = 1
DEVICES = ("auto", "cpu", "gpu", "reference")
PRECISIONS = ("model", "double", "mixed")


class Status(IntEnum):
    OK = 0
    ARGUMENT = 1
    FILE = 2
    UNSUPPORTED = 3
    MEMORY = 4
    DEVICE = 5
    NUMERIC = 6


EXCEPTIONS: dict[int, type[Exception]] = {
    Status.ARGUMENT: ValueError,
    Status.FILE: OSError,
    Status.UNSUPPORTED: NotImplementedError,
    Status.MEMORY: MemoryError,
    Status.NUMERIC: ValueError,
}


class Error(Structure):
    _fields_ = [("message", c_char * 512)]

    def text(self) -> str:
        return str(self.message.decode(errors="replace"))

    def check(self, status: int) -> None:
        if status != Status.OK:
            raise EXCEPTIONS.get(status, RuntimeError)(self.text())


class ModelInfo(Structure):
    _fields_ = [
        ("kind", c_char_p),
        ("type_count", c_int),
        ("type_names", POINTER(c_char_p)),
        ("sel", c_void_p),
        ("rcut", c_double),
        ("rcut_smth", c_double),
        ("fparam_count", c_int),
        ("aparam_count", c_int),
        ("float32", c_bool),
        ("default_fparam", c_void_p),
        ("part_count", c_int),
        ("parts", c_void_p),
        ("jumps_at_cutoff", c_bool),
        ("default_charge_spin", c_void_p),
        ("takes_charge_spin", c_bool),
        ("passes_messages", c_bool),
        ("head", c_char_p),
        ("tensor_size", c_int),
        ("sel_type", POINTER(c_bool)),
        ("reserved", c_uint64 * 11),
    ]


class LoadOptions(Structure):
    _fields_ = [
        ("path", c_char_p),
        ("bytes", c_void_p),
        ("size", c_size_t),
        ("head", c_char_p),
        ("allow_long_range", c_bool),
        ("reserved", c_uint64 * 14),
    ]


class EngineOptions(Structure):
    _fields_ = [
        ("device", c_int),
        ("precision", c_int),
        ("gpu_slot", c_int),
        ("stream", c_void_p),
        ("type_map", POINTER(c_int)),
        ("type_map_size", c_int),
        ("stage_times", c_void_p),
        ("threads", c_int),
        ("storing_limit", c_size_t),
        ("reserved", c_uint64 * 15),
    ]


class EngineInfo(Structure):
    _fields_ = [
        ("device", c_int),
        ("precision", c_int),
        ("hardware", c_char_p),
        ("gpu", c_int),
        ("gpu_count", c_int),
        ("fp32_to_fp64_ratio", c_int),
        ("reserved", c_uint64 * 7),
    ]


class Cell(Structure):
    _fields_ = [
        ("count", c_int),
        ("positions", c_void_p),
        ("types", c_void_p),
        ("vectors", c_double * 9),
        ("on_device", c_bool),
        ("change", c_int),
        ("skin", c_double),
        ("fparam", c_void_p),
        ("aparam", c_void_p),
        ("charge_spin", c_void_p),
        ("tensor_weights", c_void_p),
        ("reserved", c_uint64 * 14),
    ]


class Result(Structure):
    _fields_ = [
        ("forces", c_void_p),
        ("force_scale", c_double),
        ("atom_energies", c_void_p),
        ("atom_virials", c_void_p),
        ("want_virial", c_bool),
        ("energy", c_double),
        ("virial", c_double * 9),
        ("sel_needed", c_int * MAX_TYPES),
        ("moved_past_half_skin", c_bool),
        ("shared_sel_needed", c_int),
        ("closest_distance", c_double),
        ("closest_centre", c_int),
        ("allow_zero_scale", c_bool),
        ("atom_tensors", c_void_p),
        ("reserved", c_uint64 * 15),
    ]


Progress = ctypes.CFUNCTYPE(c_bool, py_object, c_int)


class FrameBatch(Structure):
    _fields_ = [
        ("frame_count", c_int),
        ("counts", c_void_p),
        ("positions", c_void_p),
        ("types", c_void_p),
        ("vectors", c_void_p),
        ("fparam", c_void_p),
        ("aparam", c_void_p),
        ("charge_spin", c_void_p),
        ("skin", c_double),
        ("progress", Progress),
        ("context", py_object),
        ("reserved", c_uint64 * 16),
    ]


class BatchResult(Structure):
    _fields_ = [
        ("energies", c_void_p),
        ("forces", c_void_p),
        ("virials", c_void_p),
        ("atom_energies", c_void_p),
        ("atom_virials", c_void_p),
        ("frames_done", c_int),
        ("sel_needed", c_int * MAX_TYPES),
        ("shared_sel_needed", c_int),
        ("reserved", c_uint64 * 16),
    ]


library = ctypes.CDLL(str(LIBRARY))


def _declare(name: str, result: type | None, *arguments: type) -> None:
    function = getattr(library, name)
    function.restype = result
    function.argtypes = arguments


_handle_out, _error = POINTER(c_void_p), POINTER(Error)
_declare("dpf_model_load_with", c_int, POINTER(LoadOptions), _handle_out, _error)
_declare("dpf_model_describe", ModelInfo, c_void_p)
_declare("dpf_model_free", None, c_void_p)
_declare(
    "dpf_engine_create",
    c_int,
    POINTER(c_void_p),
    c_int,
    POINTER(EngineOptions),
    _handle_out,
    _error,
)
_declare("dpf_engine_describe", EngineInfo, c_void_p, c_int)
_declare("dpf_engine_free", None, c_void_p)
_declare("dpf_evaluate_batch", c_int, c_void_p, POINTER(FrameBatch), POINTER(BatchResult), _error)
_declare("dpf_evaluate_cell", c_int, c_void_p, c_int, POINTER(Cell), POINTER(Result), _error)
