"""A model with its choice of device, which threads and processes may share."""

import os
import warnings
import zlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from . import c_api
from .engine import Engine, LoadedFile, OnProgress
from .frames import PADDING, Floats, FrameError, Frames, Results, spread

OUTPUTS = {0: "energies", 3: "dipoles", 9: "polarizabilities"}  # by tensor_size
TRANSPOSED = np.arange(9).reshape(3, 3).T.ravel()


@dataclass(frozen=True)
class Settings:
    head: str | None
    device: str
    precision: str
    gpu: int
    threads: int


def _choose(name: str, word: str | None, choices: Sequence[str]) -> str:
    source = name if word else f"DPFORCE_{name.upper()}"
    word = word or os.environ.get(source) or choices[0]
    if word not in choices:
        raise ValueError(f"{source} is {word!r}, but must be one of {', '.join(choices)}")
    return word


def choose_settings(
    head: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    gpu: int = 0,
    threads: int = 0,
) -> Settings:
    """What is not given comes from the variables that the pair style reads."""
    for name, number in (("gpu", gpu), ("threads", threads)):
        if not 0 <= number < 2**31:
            raise ValueError(f"{name} cannot be {number}")
    return Settings(
        head or os.environ.get("DPFORCE_HEAD"),
        _choose("device", device, c_api.DEVICES),
        _choose("precision", precision, c_api.PRECISIONS),
        gpu,
        threads,
    )


def _with_deepmd_virials(results: Results) -> Results:
    """DeePMD-kit's are the transposes of the library's."""
    results.virials = results.virials.take(TRANSPOSED, axis=1)
    if results.atom_virials is not None:
        results.atom_virials = results.atom_virials.take(TRANSPOSED, axis=1)
    return results


class Model:
    """Engines are made on first use, so a process that has only loaded a model can fork."""

    def __init__(self, path: str | os.PathLike[str], settings: Settings) -> None:
        self._file = LoadedFile(os.fspath(path), settings.head)
        self.path = Path(path).resolve()
        self.settings = settings
        self._checksum = zlib.crc32(self.path.read_bytes())
        info = self._file.info
        self.kind: str = info.kind.decode()
        self.rcut: float = info.rcut
        self.type_count: int = info.type_count
        names = info.type_names[: info.type_count] if info.type_names else []
        self.type_names: list[str] = [name.decode(errors="replace") for name in names]
        self.fparam_count: int = info.fparam_count
        self.aparam_count: int = info.aparam_count
        self.has_default_fparam = bool(info.default_fparam)
        self.takes_charge_spin: bool = info.takes_charge_spin
        self.has_default_charge_spin = bool(info.default_charge_spin)
        self.tensor_size: int = info.tensor_size  # 0 for an energy model
        selected = info.sel_type[: info.type_count] if info.sel_type else []
        self.selected_types = [kind for kind, is_selected in enumerate(selected) if is_selected]
        self._idle_engines: list[Engine] = []
        self._on_gpu: bool | None = None  # until there is an engine
        self._has_warned_of_sel = False

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[Path, Settings, int]]:
        return _load_again, (self.path, self.settings, self._checksum)

    def __deepcopy__(self, _memo: object) -> "Model":
        return self

    def require_output(self, tensor_size: int) -> None:
        if self.tensor_size != tensor_size:
            raise ValueError(
                f"{self.path.name} gives {OUTPUTS[self.tensor_size]}, not {OUTPUTS[tensor_size]}"
            )

    def release_engines(self) -> None:
        self._idle_engines.clear()

    def describe_engine(self) -> str:
        """Makes one if there is none."""
        with Engine.gpu_turn:
            engine = self._take_engine()
            self._on_gpu = engine.on_gpu
            self._idle_engines.append(engine)
        return f"{engine.precision} precision on {engine.hardware}"

    def add_parameters(
        self,
        frames: Frames,
        atoms: int,
        fparam: ArrayLike | None,
        aparam: ArrayLike | None,
        charge_spin: ArrayLike | None,
    ) -> None:
        """To frames of `atoms` atoms each. The library says so if one that it needs is missing."""
        count = len(frames)
        for name, values, width in (
            ("fparam", fparam, self.fparam_count),
            ("aparam", aparam, self.aparam_count),
        ):
            if values is not None and not width and np.size(values):
                raise ValueError(f"{self.path.name} takes no {name}")
        if fparam is not None and self.fparam_count:
            frames.fparam = spread("fparam", fparam, count, self.fparam_count)
        if aparam is not None and self.aparam_count:
            rows = spread("aparam", aparam, count, atoms, self.aparam_count)
            frames.aparam = rows.reshape(-1, self.aparam_count)
        if charge_spin is not None and self.takes_charge_spin:
            frames.charge_spin = spread("charge_spin", charge_spin, count, 2)

    def evaluate(
        self,
        frames: Frames,
        *,
        atomic: bool = False,
        skin: float = 0.0,
        on_progress: OnProgress | None = None,
        on_bad_frame: Callable[[FrameError], None] | None = None,
    ) -> Results:
        """With `on_bad_frame`, a bad frame's results are NaN, and the others are still made."""
        count, atoms = len(frames), len(frames.types)
        results = Results(np.empty(count), np.empty((atoms, 3)), np.empty((count, 9)))
        if atomic:
            results.atom_energies, results.atom_virials = np.empty(atoms), np.empty((atoms, 9))
        frames = self._with_engine_types(frames)
        rest, unfilled, first = frames, results, 0
        while True:
            try:
                self._run(Engine.evaluate, rest, unfilled, skin, on_progress)
                return _with_deepmd_virials(results)
            except FrameError as error:
                if not on_bad_frame:
                    raise
                on_bad_frame(FrameError(first + error.frame, error.reason))
                bad, first = error.frame, first + error.frame + 1
            start, end = rest.counts[:bad].sum(), rest.counts[: bad + 1].sum()
            for rows in unfilled.rows(slice(bad, bad + 1), slice(start, end)).present().values():
                rows.fill(np.nan)
            after = slice(bad + 1, None), slice(end, None)
            rest, unfilled = rest.rows(*after), unfilled.rows(*after)

    def evaluate_tensors(
        self, frames: Frames, *, derivatives: bool = False, atomic: bool = False
    ) -> tuple[Floats, list[Results]]:
        """Each atom's tensor. With `derivatives`, also results for each component of their sum."""
        count, atoms = len(frames), len(frames.types)
        tensors, components = np.zeros((atoms, self.tensor_size)), []
        for _ in range(self.tensor_size if derivatives else 0):
            results = Results(np.zeros(count), np.zeros((atoms, 3)), np.zeros((count, 9)))
            results.atom_virials = np.zeros((atoms, 9)) if atomic else None
            components.append(results)
        self._run(Engine.evaluate_tensors, self._with_engine_types(frames), tensors, components)
        return tensors, [_with_deepmd_virials(results) for results in components]

    def _with_engine_types(self, frames: Frames) -> Frames:
        types = frames.types
        # As unsigned numbers, negative types are large, so one pass finds both kinds of exception.
        if not types.size or types.view(np.uint32).max() < self.type_count:
            return frames
        unknown = np.flatnonzero((types < PADDING) | (types >= self.type_count))
        if unknown.size:
            starts = frames.starts()
            frame = int(np.searchsorted(starts, unknown[0], side="right")) - 1
            raise FrameError(
                frame,
                f"atom {unknown[0] - starts[frame]} has type {types[unknown[0]]}, but the model's "
                f"types are 0 to {self.type_count - 1}",
            )
        return replace(frames, types=np.where(types == PADDING, np.int32(self.type_count), types))

    def _take_engine(self) -> Engine:
        try:
            return self._idle_engines.pop()
        except IndexError:
            settings = self.settings
        options = c_api.EngineOptions(
            device=c_api.DEVICES.index(settings.device),
            precision=c_api.PRECISIONS.index(settings.precision),
            gpu_slot=settings.gpu,
            threads=settings.threads,
        )
        return Engine(self._file, options)

    def _run(self, call: Callable[..., int], *arguments: object) -> None:
        if self._on_gpu is None:
            self.describe_engine()
        with Engine.gpu_turn if self._on_gpu else nullcontext():
            engine = self._take_engine()
            try:
                sel_needed = call(engine, *arguments)
            finally:
                self._idle_engines.append(engine)
        if sel_needed and not self._has_warned_of_sel:
            self._has_warned_of_sel = True
            warnings.warn(
                f"{self.path.name}: the model's sel is too small for an atom with {sel_needed} "
                "neighbors. The farthest are dropped, as in DeePMD-kit.",
                RuntimeWarning,
                stacklevel=4,
            )


# A pool's worker is sent the model with each task, and should build its tables only once.
@lru_cache(maxsize=8)
def _load_again(path: Path, settings: Settings, checksum: int) -> Model:
    model = Model(path, settings)
    if model._checksum != checksum:
        raise OSError(f"{path} has changed since it was first loaded")
    return model
