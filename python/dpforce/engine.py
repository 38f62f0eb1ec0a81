"""Owners of the library's handles, and the calls that evaluate frames."""

import os
import threading
from collections.abc import Callable, Generator
from ctypes import addressof, c_char, c_int, c_void_p
from types import GeneratorType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from . import c_api
from .c_api import Status, library
from .frames import Floats, FrameError, Frames, Results

OnProgress = Callable[[int], None]


class LoadedFile:
    """A dpf_model."""

    def __init__(self, path: str, head: str | None) -> None:
        self.handle = c_void_p()
        self._free = library.dpf_model_free
        if "\0" in path + (head or ""):
            raise ValueError("the model's path or head holds a null character")
        options = c_api.LoadOptions(
            path=os.fsencode(path), head=head.encode() if head else None, allow_long_range=True
        )
        error = c_api.Error()
        error.check(library.dpf_model_load_with(options, self.handle, error))
        self.info: c_api.ModelInfo = library.dpf_model_describe(self.handle)

    def __del__(self) -> None:
        self._free(self.handle)


def _watch(
    on_progress: OnProgress | None, raised: list[BaseException]
) -> Generator[bool, int, None]:
    """A batch's `progress`, which ends it on any exception, and keeps that in `raised`.

    Ctrl-C is raised as soon as Python code runs again. In a function that would be before any
    `try`, and ctypes would swallow it. A generator resumes inside its `try`.
    """
    try:
        frames_done = yield True
        while True:
            if on_progress:
                on_progress(frames_done)
            frames_done = yield True
    except GeneratorExit:
        return
    except BaseException as exception:  # noqa: BLE001 - the caller raises it again
        raised.append(exception)
    yield False


_RESUME = c_api.Progress(GeneratorType.send)
_NO_OVERFLOW = bytes(c_api.BatchResult().sel_needed)


def _address(array: NDArray[Any] | None) -> int | None:
    if array is None:
        return None
    # A third of the time of `array.ctypes`, which shows in a step of ASE on a GPU.
    if array.size and array.flags.writeable:
        return addressof(c_char.from_buffer(array.data))
    return array.ctypes.data


def _contiguous(array: NDArray[Any] | None, size: int, dtype: type = np.float64) -> Any:
    if array is None:
        return None
    if array.size != size:
        raise ValueError(f"an array of the frames has {array.size} numbers, but needs {size}")
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def _sel_needed(result: c_api.Result | c_api.BatchResult) -> int:
    by_type = result.sel_needed if bytes(result.sel_needed) != _NO_OVERFLOW else [0]
    return int(max(result.shared_sel_needed, *by_type))


class Engine:
    """A dpf_engine. It serves one thread at a time. Type `type_count` is for padding."""

    gpu_process: ClassVar[int | None] = None  # the one that started CUDA, which no fork survives
    gpu_turn = threading.RLock()  # one thread fills a GPU, and each engine takes a workspace there

    def __init__(self, file: LoadedFile, options: c_api.EngineOptions) -> None:
        self._handle = c_void_p()
        self._free, self._getpid = library.dpf_engine_free, os.getpid
        self._process = os.getpid()
        self._file = file
        self.on_gpu = False
        self._error = c_api.Error()
        if c_api.DEVICES[options.device] in ("auto", "gpu"):
            self._refuse_forked_gpu()
        types = [*range(file.info.type_count), -1]
        options.type_map, options.type_map_size = (c_int * len(types))(*types), len(types)
        status = library.dpf_engine_create(file.handle, 1, options, self._handle, self._error)
        self._error.check(status)
        info = library.dpf_engine_describe(self._handle, 0)
        self.precision = c_api.PRECISIONS[info.precision]
        self.hardware: str = info.hardware.decode(errors="replace")
        self.on_gpu = c_api.DEVICES[info.device] == "gpu"
        if self.on_gpu:
            Engine.gpu_process = self._process

    def __del__(self) -> None:
        if not self.on_gpu:
            self._free(self._handle)
        elif self._process == self._getpid():
            with self.gpu_turn:
                self._free(self._handle)

    @staticmethod
    def _refuse_forked_gpu() -> None:
        if Engine.gpu_process not in (None, os.getpid()):
            raise RuntimeError(
                "this process was forked after its parent had used the GPU, which CUDA does not "
                "allow. Start it with multiprocessing's 'spawn', or give it device='cpu'."
            )

    def evaluate(
        self, frames: Frames, results: Results, skin: float, on_progress: OnProgress | None
    ) -> int:
        """Fills `results`. After a FrameError, those of the earlier frames are complete.

        Returns the most neighbors that an atom had, if that is past the model's sel, or else 0.
        """
        count, inputs = len(frames), self._inputs(frames)
        batch = c_api.FrameBatch(count, *map(_address, inputs), skin)
        result = c_api.BatchResult(*map(_address, vars(results).values()))
        raised: list[BaseException] = []
        if count > 1:
            watcher = _watch(on_progress, raised)
            next(watcher)
            batch.progress, batch.context = _RESUME, watcher
        status = library.dpf_evaluate_batch(self._handle, batch, result, self._error)
        if raised:
            raise raised.pop()
        if status != Status.OK:
            self._raise(status, result.frames_done)
        return _sel_needed(result)

    def evaluate_tensors(self, frames: Frames, tensors: Floats, components: list[Results]) -> int:
        """As `evaluate`, for a tensor model. Fills `tensors`, which is [atoms][tensor_size].

        `components` is empty, or has zeroed results for each component of the summed tensor, which
        stands for the energy in them.
        """
        _, positions, types, vectors, fparam, aparam, _ = self._inputs(frames)
        sel_needed = 0
        for frame, span in enumerate(frames.spans()):
            cell = c_api.Cell(
                count=span.stop - span.start,
                positions=_address(positions[span]),
                types=_address(types[span]),
                vectors=tuple(vectors[frame].flat),
                fparam=None if fparam is None else _address(fparam[frame]),
                aparam=None if aparam is None else _address(aparam[span]),
            )
            unused_forces = np.zeros((cell.count, 3))
            result = c_api.Result(_address(unused_forces), 1, atom_tensors=_address(tensors[span]))
            self._evaluate_cell(frame, cell, result)
            sel_needed = max(sel_needed, _sel_needed(result))
            for unit, results in zip(np.eye(len(components)), components, strict=True):
                weights = np.tile(unit, (cell.count, 1))
                cell.change, cell.tensor_weights = c_api.ATOMS_MOVED, _address(weights)
                result = c_api.Result(_address(results.forces[span]), 1, want_virial=True)
                if results.atom_virials is not None:
                    result.atom_virials = _address(results.atom_virials[span])
                self._evaluate_cell(frame, cell, result)
                results.energies[frame], results.virials[frame] = result.energy, result.virial
        return sel_needed

    def _inputs(self, frames: Frames) -> tuple[Any, ...]:
        """In the order of dpf_frame_batch."""
        if self.on_gpu:
            self._refuse_forked_gpu()
        info, count, atoms = self._file.info, len(frames), len(frames.types)
        return (
            _contiguous(frames.counts, count, np.int32),
            _contiguous(frames.positions, atoms * 3),
            _contiguous(frames.types, atoms, np.int32),
            _contiguous(frames.vectors, count * 9),
            _contiguous(frames.fparam, count * info.fparam_count),
            _contiguous(frames.aparam, atoms * info.aparam_count),
            _contiguous(frames.charge_spin, count * 2),
        )

    def _evaluate_cell(self, frame: int, cell: c_api.Cell, result: c_api.Result) -> None:
        status = library.dpf_evaluate_cell(self._handle, 0, cell, result, self._error)
        if status in (Status.ARGUMENT, Status.NUMERIC):
            raise FrameError(frame, self._error.text())
        self._error.check(status)

    def _raise(self, status: int, frames_done: int) -> None:
        message, prefix = self._error.text(), f"frame {frames_done}: "
        if status in (Status.ARGUMENT, Status.NUMERIC) and message.startswith(prefix):
            raise FrameError(frames_done, message.removeprefix(prefix))
        self._error.check(status)


# The thread that held it is not in the child.
os.register_at_fork(after_in_child=lambda: setattr(Engine, "gpu_turn", threading.RLock()))
