"""Times a LAMMPS deck with dpforce and, if asked, with DeePMD-kit.

A deck sets up atoms, the pair style and the fixes. It may read the model's path from ${model}.
After the deck come a warm-up and several timed blocks; the figure is the median loop time.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cases import CASES, Case

HERE = Path(__file__).resolve().parent
WARM_UP_BLOCKS = 1
FAST_WORK, SLOW_WORK = 3e6, 3e4  # atom-steps in a block: ours on a GPU, and all else
# A deck may restart the clock just before its pair_style, as ours do.
START_CLOCK = "variable started timer\n"
FOOTPRINT = """run 0 post no
variable now timer
shell MEMORY >${memory_file}
variable memory file ${memory_file}
print "footprint: $(v_now-v_started:%.2f) s to the first step, ${memory} of memory"
"""
GPU_MEMORY = "nvidia-smi --query-gpu=memory.used --format=csv,noheader"
HOST_MEMORY = "'grep VmHWM /proc/$PPID/status | cut -f 2'"  # the peak, LAMMPS included


@dataclass
class Timing:
    """Microseconds per step."""

    atoms: int
    step: float
    pair: float
    stages: dict[str, float]
    hardware: str


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    add = parser.add_argument
    add("case", nargs="*", help=f"decks, or any of: {', '.join(CASES)} (default: water-1536)")
    add("--model", type=Path, help="the model, for decks and for the named cases alike")
    add("--models", type=Path, help="a folder with the named cases' own models (see cases.py)")
    add("--var", action="append", default=[], metavar="NAME=VALUE", help="a LAMMPS variable")
    add("--precision", nargs="+", default=["double", "mixed"], choices=["double", "mixed"])
    add("--ranks", type=int, help="MPI ranks")
    add("--steps", type=int, help="steps in a block (default: by the number of atoms)")
    add("--blocks", type=int, default=5)
    add("--no-stages", action="store_true", help="skip the second run, which times GPU stages")
    add("--kernels", nargs="?", const="", metavar="WIDTH", help="time the GPU kernels alone")
    add("--footprint", action="store_true", help="also print start-up time and device memory")
    add("--peer", metavar="LMP", help="DeePMD-kit's LAMMPS, to run beside ours")
    add("--peer-model", type=Path, help="its model, such as a compressed twin (default: ours)")
    add("--build", type=Path, default=HERE.parent / "build", help=argparse.SUPPRESS)
    return parser.parse_args()


def model_words(case: Case, options: argparse.Namespace, override: Path | None = None) -> str:
    def locate(word: re.Match[str]) -> str:
        chosen = override or options.model or (options.models and options.models / word[0])
        return f"'{(chosen or HERE.parent / 'examples/water/water.pb').resolve()}'"

    return re.sub(r"\S+\.(pb|pth|pt2)", locate, case.model)


def run_lammps(
    program: list[str],
    case: Case,
    options: argparse.Namespace,
    model: str,
    tail: str,
    env: dict[str, str],
) -> str:
    """Runs the case, then the commands in `tail`. Returns the log."""
    own_deck = case.deck not in {named.deck for named in CASES.values()}
    deck = Path(case.deck).resolve() if own_deck else HERE / "decks" / case.deck
    variables = {"model": model, "decks": str(deck.parent), **case.variables}
    variables.update(pair.split("=", 1) for pair in options.var)
    ranks = options.ranks or case.ranks
    launcher = ["mpirun", "--oversubscribe", "-n", str(ranks)] if ranks > 1 else []
    with tempfile.TemporaryDirectory() as scratch:
        script, log = Path(scratch, "in.bench"), Path(scratch, "log")
        script.write_text(f"{START_CLOCK}include '{deck}'\n{case.commands}{tail}")
        variables["memory_file"] = str(Path(scratch, "memory"))
        command = [*launcher, *program, "-in", str(script), "-log", str(log), "-screen", "none"]
        for name, value in variables.items():
            command += ["-var", name, value]
        folder = deck.parent if own_deck else scratch
        done = subprocess.run(
            command, cwd=folder, env=env, capture_output=True, text=True, check=False
        )
        text = log.read_text() if log.exists() else ""
    if done.returncode != 0:
        sys.exit(f"bench: {program[0]} failed:\n{text[-1000:]}{done.stderr[-1000:]}")
    return text


def expects_gpu() -> bool:
    return bool(shutil.which("nvidia-smi")) and os.getenv("DPFORCE_DEVICE", "auto") in (
        "auto",
        "gpu",
    )


def timed_blocks(options: argparse.Namespace, work: float) -> str:
    """Without --steps, a block is about `work` atom-steps, in whole rebuild periods."""
    steps = options.steps or f"$(10*ceil({work / 10:g}/(atoms+1300)))"
    return f"run {steps}\n" * (WARM_UP_BLOCKS + int(options.blocks))


def read_timing(log: str, blocks: int) -> Timing:
    steps, pairs, stages, atoms = [], [], dict[str, list[float]](), 0
    for block in log.split("Loop time of ")[1:][-blocks:]:
        words = block.split()
        per_step, atoms = 1e6 / int(words[5]), int(words[8])
        steps.append(float(words[0]) * per_step)
        pairs += [
            float(t) * per_step for t in re.findall(r"^Pair +\| \S+ +\| (\S+)", block, re.MULTILINE)
        ]
        for seconds, name in re.findall(r"stage: (\S+) s in (.+)", block):
            stages.setdefault(name, []).append(float(seconds) * per_step)
    hardware = re.search(r"^dpforce.*?((?:GPU|CPU).*)", log, re.MULTILINE)
    return Timing(
        atoms,
        statistics.median(steps),
        statistics.median(pairs),
        {name: statistics.median(times) for name, times in stages.items()},
        hardware[1] if hardware else "",
    )


def print_row(label: str, timing: Timing, remark: str) -> None:
    print(
        f"{label:<26} {timing.atoms:>9} {timing.step:>11.1f} {timing.step / timing.atoms:>9.4f}"
        f" {timing.pair / timing.atoms:>9.4f}  {remark}",
        flush=True,
    )


def run_ours(case: Case, options: argparse.Namespace, tail: str, **settings: str) -> str:
    env = {**os.environ, "LAMMPS_PLUGIN_PATH": str(options.build.resolve() / "lib"), **settings}
    program = [str(options.build.resolve() / "bin/lmp")]
    return run_lammps(program, case, options, model_words(case, options), tail, env)


def time_steps(name: str, case: Case, options: argparse.Namespace) -> None:
    peer = None
    if options.peer:
        model = model_words(case, options, options.peer_model)
        log = run_lammps(
            [options.peer], case, options, model, timed_blocks(options, SLOW_WORK), dict(os.environ)
        )
        peer = read_timing(log, options.blocks)
        print_row(f"{name}, DeePMD-kit", peer, "")
    for precision in options.precision:
        tail = timed_blocks(options, FAST_WORK if expects_gpu() else SLOW_WORK)
        memory = GPU_MEMORY if expects_gpu() else HOST_MEMORY
        first = FOOTPRINT.replace("MEMORY", memory) if options.footprint else ""
        log = run_ours(case, options, first + tail, DPFORCE_PRECISION=precision)
        timing = read_timing(log, options.blocks)
        speed_up = f"{peer.step / timing.step:.1f} times faster; " if peer else ""
        print_row(f"{name}, {precision}", timing, speed_up + timing.hardware)
        for footprint in re.findall(r"^footprint: (.*)", log, re.MULTILINE):
            print(f"  {footprint}")
        if options.no_stages or not timing.hardware.startswith("GPU"):
            continue
        log = run_ours(case, options, tail, DPFORCE_PRECISION=precision, DPFORCE_STAGES="1")
        for stage, time in read_timing(log, options.blocks).stages.items():
            print(f"  {stage:<34} {time:>11.1f} {time / timing.atoms:>9.4f}")


def time_kernels(name: str, case: Case, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        frame = Path(scratch, "frame")
        run_ours(case, options, f"run 0\nwrite_dump all custom '{frame}' type x y z\n")
        print(f"{name}, kernels alone:", flush=True)
        command = [str(options.build / "bin/time_kernels"), model_words(case, options).strip("'")]
        if subprocess.run([*command, str(frame), *options.kernels.split()], check=False).returncode:
            sys.exit("bench: time_kernels failed")


def main() -> None:
    options = parse_arguments()
    names = options.case or ["water-1536"]
    for name in names:
        if name not in CASES and not Path(name).is_file():
            sys.exit(f"bench: {name} is neither a file nor one of: {', '.join(CASES)}")
    if options.kernels is None:
        print(f"{'':<26} {'atoms':>9} {'us/step':>11} {'us/atom':>9} {'in Pair':>9}")
    for name in names:
        case = CASES.get(name, Case(name, "water.pb"))
        (time_steps if options.kernels is None else time_kernels)(Path(name).name, case, options)


if __name__ == "__main__":
    main()
