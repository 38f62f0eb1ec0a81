"""Walks through systems, and tells on stderr how far a long job has come."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..data import Chunk, System, blaming
from ..frames import Floats, FrameError, Results
from ..model import Model

QUIET_SECONDS = 2.0
SECONDS_BETWEEN_LOG_LINES = 30.0


class Job:
    def __init__(self, systems: Sequence[System], model_count: int = 1) -> None:
        self._systems, self._model_count = systems, model_count
        self._system = systems[0]
        self._system_number = 0
        self._evaluations = 0  # of one frame by one model
        self._start = time.monotonic()
        self._next_report = self._start + QUIET_SECONDS
        self._line_is_open = False

    def chunks(self, system: System) -> Iterator[Chunk]:
        self._system, self._system_number, empty = system, self._system_number + 1, True
        try:
            with blaming(system.name):
                for chunk in system.read():
                    empty = False
                    yield chunk
                if empty:
                    raise ValueError("it has no frames")
        finally:
            self.clear_line()

    def evaluate(
        self,
        model: Model,
        chunk: Chunk,
        atomic: bool = False,
        on_bad_frame: Callable[[str], None] | None = None,
    ) -> Results:
        with self._working_on(chunk):
            return model.evaluate(
                chunk.frames,
                atomic=atomic,
                on_progress=self._report,
                on_bad_frame=(lambda error: on_bad_frame(self._describe(chunk, error)))
                if on_bad_frame
                else None,
            )

    def evaluate_tensors(self, model: Model, chunk: Chunk) -> Floats:
        with self._working_on(chunk):
            return model.evaluate_tensors(chunk.frames)[0]

    def _describe(self, chunk: Chunk, error: FrameError) -> str:
        self.clear_line()
        return f"{self._system.name}: frame {chunk.numbers[error.frame]}: {error.reason}"

    @contextmanager
    def _working_on(self, chunk: Chunk) -> Iterator[None]:
        try:
            yield
        except FrameError as error:
            raise ValueError(self._describe(chunk, error)) from error
        except ValueError as error:
            self.clear_line()
            raise ValueError(f"{self._system.name}: {error}") from error
        except BaseException:
            self.clear_line()
            raise
        self._evaluations += len(chunk.frames)
        self._report(0)

    def clear_line(self) -> None:
        if self._line_is_open:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        self._line_is_open = False

    def _report(self, frames_in_call: int) -> None:
        now = time.monotonic()
        if now < self._next_report:
            return
        done = (self._evaluations + frames_in_call) // self._model_count
        rate = done / (now - self._start)
        counts = [system.frame_count or 0 for system in self._systems]
        if all(counts) and done:
            seconds = round(max(0, sum(counts) - done) / rate)
            text = f"{done} of {sum(counts)} frames, {seconds // 60} min {seconds % 60} s left"
        else:
            text = f"{done} frames, in system {self._system_number} of {len(self._systems)}"
        self._line_is_open = sys.stderr.isatty()
        line = f"\r{text}\033[K" if self._line_is_open else f"dpforce: {text}\n"
        print(line, end="", file=sys.stderr, flush=True)
        self._next_report = now + (0.2 if self._line_is_open else SECONDS_BETWEEN_LOG_LINES)
