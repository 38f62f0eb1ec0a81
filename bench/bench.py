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
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cases import CASES, Case, with_variables
from figures import Figure, merge

HERE = Path(__file__).resolve().parent
EXAMPLE_MODEL = HERE.parent / "examples/water/water.pb"
MODEL_FILE = re.compile(r"\S+\.(?:pb|pth|pt2|pt)\b")
WARM_UP_BLOCKS = 1
FAST_WORK, SLOW_WORK = 3e6, 3e4  # atom-steps in a block: ours on a GPU, and all else
MESSAGE_PASSING_COST = 20  # such a case's blocks are this many times shorter
FEW_ATOMS = 1000  # on a GPU, the time of fewer is recorded per step
# A deck may restart the clock just before its pair_style, as ours do.
START_CLOCK = "variable started timer\n"
FOOTPRINT = """run 0 post no
variable now timer
shell MEMORY >${memory_file}
variable memory file ${memory_file}
print "footprint: $(v_now-v_started:%.2f) s to the first step, ${memory} of memory, $(atoms) atoms"
"""
GPU_MEMORY = "nvidia-smi --query-gpu=memory.used --format=csv,noheader"
HOST_MEMORY = "'grep VmHWM /proc/$PPID/status | cut -f 2'"  # the peak, LAMMPS included
BYTES = {"kB": 2**10, "MiB": 2**20}
FRAME_STAGES = {"positions in", "candidates and rows", "forces out"}  # the rest is the model's
# Each changes what a case measures.
ENVIRONMENT = ["DPFORCE_NEIGHBORS", "DPFORCE_HEAD", "DPFORCE_BATCH_PARTITIONS"]


@dataclass
class Timing:
    """Microseconds per step."""

    atoms: int
    step: float
    pair: float
    stages: dict[str, float]
    hardware: str


@dataclass
class Footprint:
    seconds: float
    memory: int  # bytes
    atoms: int


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    add = parser.add_argument
    add("case", nargs="*", help=f"decks, or any of: {', '.join(CASES)} (default: water-1536)")
    add("--model", type=Path, help="the model, for decks and for the named cases alike")
    add("--models", type=Path, help="a folder with the named cases' own models (see cases.py)")
    add("--var", action="append", default=[], metavar="NAME=VALUE", help="a LAMMPS variable")
    add("--stand-in", metavar="ELEMENT", help="stands for a case's elements other than O and H")
    add("--still", action="store_true", help="hold the atoms still, as for an untrained model")
    add("--precision", nargs="+", default=["double", "mixed"], choices=["double", "mixed"])
    add("--ranks", type=int, help="MPI ranks")
    add("--partitions", type=int, help="each with that many ranks; times are the first one's")
    add("--steps", type=int, help="steps in a block (default: by the number of atoms)")
    add("--blocks", type=int, default=5)
    add("--no-stages", action="store_true", help="skip the second run, which times GPU stages")
    add("--kernels", nargs="?", const="", metavar="WIDTH", help="time the GPU kernels alone")
    add("--footprint", action="store_true", help="also print start-up time and device memory")
    add("--peer", metavar="LMP", help="DeePMD-kit's LAMMPS, to run beside ours")
    add("--peer-model", type=Path, help="its model, such as a compressed twin (default: ours)")
    add("--peer-precision", choices=["float64", "float32"], help="that model's, for --record")
    add("--record", type=Path, metavar="CSV", help="merge the figures into this file")
    add("--host", default=describe_host(), help="for --record (default: %(default)s)")
    add("--build", type=Path, default=HERE.parent / "build", help="has bin/lmp and lib/")
    options = parser.parse_args()
    if options.record and options.peer and not options.peer_precision:
        parser.error("--record with --peer needs --peer-precision")
    return options


def describe_host() -> str:
    """By numbers, since virtual machines give many processors one name."""
    facts = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if not facts.keys() >= {"vendor_id", "cpu family", "model"}:
        return os.uname().machine
    vendor = facts["vendor_id"].removeprefix("Genuine").removeprefix("Authentic")
    return f"{vendor} family {facts['cpu family']} model {facts['model']}"


def choose_case(name: str, options: argparse.Namespace) -> Case:
    if name not in CASES and not Path(name).is_file():
        sys.exit(f"bench: {name} is neither a file nor one of: {', '.join(CASES)}")
    case = CASES.get(name, Case(name, "water.pb"))
    if case.passes_messages and not options.model:
        sys.exit(f"bench: {name} needs --model, such as a DPA-3 checkpoint")
    if options.stand_in and "elements" in case.variables:
        elements = [
            e if e in ("O", "H") else options.stand_in for e in case.variables["elements"].split()
        ]
        case = with_variables(case, elements=" ".join(elements))
    variables = dict(pair.split("=", 1) for pair in options.var)
    case = replace(case, ranks=options.ranks or case.ranks, still=options.still or case.still)
    case = replace(case, partitions=options.partitions or case.partitions)
    return with_variables(case, **variables)


def locate_model(name: str, options: argparse.Namespace) -> Path:
    return Path(options.model or (options.models / name if options.models else EXAMPLE_MODEL))


def model_words(case: Case, options: argparse.Namespace, override: Path | None = None) -> str:
    return MODEL_FILE.sub(
        lambda word: f"'{(override or locate_model(word[0], options)).resolve()}'", case.model
    )


def run_lammps(program: list[str], case: Case, model: str, tail: str, env: dict[str, str]) -> str:
    """Runs the case, then the commands in `tail`. Returns the log."""
    own_deck = case.deck not in {named.deck for named in CASES.values()}
    deck = Path(case.deck).resolve() if own_deck else HERE / "decks" / case.deck
    variables = {"model": model, "decks": str(deck.parent), **case.variables}
    processes = case.partitions * case.ranks
    launcher = ["mpirun", "--oversubscribe", "-n", str(processes)] if processes > 1 else []
    stop = 'if "$(is_defined(fix,motion))" then "unfix motion"\n' if case.still else ""
    with tempfile.TemporaryDirectory() as scratch:
        script, log = Path(scratch, "in.bench"), Path(scratch, "log")
        script.write_text(f"{START_CLOCK}include '{deck}'\n{case.commands}{stop}{tail}")
        variables["memory_file"] = str(Path(scratch, "memory"))
        command = [*launcher, *program, "-in", str(script), "-log", str(log), "-screen", "none"]
        if case.partitions > 1:
            command += ["-partition", f"{case.partitions}x{case.ranks}"]
            log = log.with_suffix(".0")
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


def timed_blocks(case: Case, options: argparse.Namespace, work: float) -> str:
    """Without --steps, a block is about `work` atom-steps, in whole rebuild periods."""
    if case.passes_messages:
        work /= MESSAGE_PASSING_COST
    steps = options.steps or f"$(10*ceil({work / 10:g}/(atoms+1300)))"
    return f"run {steps}\n" * (WARM_UP_BLOCKS + int(options.blocks))


def read_hardware(log: str) -> str:
    banner = re.search(r"^dpforce device: (.*)", log, re.MULTILINE)
    return banner[1] if banner else ""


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
    return Timing(
        atoms,
        statistics.median(steps),
        statistics.median(pairs),
        {name: statistics.median(times) for name, times in stages.items()},
        read_hardware(log),
    )


def read_footprint(log: str) -> Footprint:
    found = re.search(r"^footprint: (\S+) s .*?(\d+) (kB|MiB) of memory, (\d+)", log, re.MULTILINE)
    if not found:
        sys.exit(f"bench: could not read the memory in use:\n{log[-1000:]}")
    return Footprint(float(found[1]), int(found[2]) * BYTES[found[3]], int(found[4]))


def print_row(label: str, timing: Timing, remark: str) -> None:
    print(
        f"{label:<26} {timing.atoms:>9} {timing.step:>11.1f} {timing.step / timing.atoms:>9.4f}"
        f" {timing.pair / timing.atoms:>9.4f}  {remark}",
        flush=True,
    )


def run_ours(case: Case, options: argparse.Namespace, tail: str, **settings: str) -> str:
    env = {**os.environ, "LAMMPS_PLUGIN_PATH": str(options.build.resolve() / "lib"), **settings}
    program = [str(options.build.resolve() / "bin/lmp")]
    return run_lammps(program, case, model_words(case, options), tail, env)


def label_figures(name: str, case: Case, options: argparse.Namespace, log: str) -> Figure:
    """What all the figures from a case share. Its settings are how it departs from cases.py."""
    usual = CASES.get(name, Case(name, ""))
    settings = [f"{k}={v}" for k, v in case.variables.items() if v != usual.variables.get(k)]
    settings += [f"ranks={case.ranks}"] * (case.ranks != usual.ranks)
    settings += [f"partitions={case.partitions}"] * (case.partitions != usual.partitions)
    settings += ["still"] * (case.still != usual.still)
    settings += [f"{key}={os.environ[key]}" for key in ENVIRONMENT if os.getenv(key)]
    path = locate_model(MODEL_FILE.findall(case.model)[0], options)
    model = "the example's" if path.resolve() == EXAMPLE_MODEL else path.name
    atoms = re.findall(r"^Loop time of .* with (\d+) atoms", log, re.MULTILINE)[-1]
    device = re.sub(r"^GPU \d+, | \(.*| on rank 0.*", "", read_hardware(log))
    return Figure(name, " ".join(settings), model, atoms, device, options.host, "dpforce", "", "")


def measured(label: Figure, quantity: str, value: float, unit: str) -> Figure:
    """To three digits."""
    return label._replace(quantity=quantity, value=f"{float(f'{value:.3g}'):.9g}", unit=unit)


def timed(label: Figure, quantity: str, step_time: float) -> Figure:
    if int(label.atoms) < FEW_ATOMS and not label.device.startswith("CPU"):
        return measured(label, quantity, step_time, "us/step")
    return measured(label, quantity, step_time / int(label.atoms), "us/atom")


def first_step() -> str:
    return FOOTPRINT.replace("MEMORY", GPU_MEMORY if expects_gpu() else HOST_MEMORY)


def footprints(label: Figure, case: Case, options: argparse.Namespace, log: str) -> list[Figure]:
    whole = read_footprint(log)
    label = label._replace(method="one run; at the first step")
    figures = [
        measured(label, "start-up", whole.seconds, "s"),
        measured(label, "memory", whole.memory / 2**20, "MiB"),
    ]
    if case.memory_from_cells and int(case.variables["cells"]) > case.memory_from_cells:
        smaller = with_variables(case, cells=str(case.memory_from_cells))
        base = read_footprint(
            run_ours(smaller, options, first_step(), DPFORCE_PRECISION=label.precision)
        )
        growth = (whole.memory - base.memory) / (whole.atoms - base.atoms)
        label = label._replace(method=f"growth from {base.atoms} atoms; at the first step")
        figures.append(measured(label, "memory per atom", growth / 1e3, "kB"))
    print("  " + "; ".join(f"{f.quantity} {f.value} {f.unit}" for f in figures))
    return figures


def time_steps(name: str, case: Case, options: argparse.Namespace) -> Iterator[Figure]:
    peer = None
    if options.peer:
        model = model_words(case, options, options.peer_model)
        tail = timed_blocks(case, options, SLOW_WORK)
        log = run_lammps([options.peer], case, model, tail, dict(os.environ))
        peer = read_timing(log, options.blocks)
        print_row(f"{name}, DeePMD-kit", peer, "")
    method = f"median of {options.blocks} blocks"
    for precision in options.precision:
        tail = timed_blocks(case, options, FAST_WORK if expects_gpu() else SLOW_WORK)
        first = first_step() if options.footprint or case.memory_from_cells else ""
        log = run_ours(case, options, first + tail, DPFORCE_PRECISION=precision)
        timing = read_timing(log, options.blocks)
        speed_up = f"{peer.step / timing.step:.1f} times faster; " if peer else ""
        print_row(f"{name}, {precision}", timing, speed_up + timing.hardware)
        label = label_figures(name, case, options, log)._replace(precision=precision, method=method)
        yield timed(label, "step", timing.step)
        yield timed(label, "Pair", timing.pair)
        if case.partitions > 1:
            rate = case.partitions * 1e6 / timing.step
            print(f"  {rate:.0f} steps per second in all")
            yield measured(label, "all partitions", rate, "steps/s")
        if first:
            yield from footprints(label, case, options, log)
        if options.no_stages or not timing.hardware.startswith("GPU"):
            continue
        log = run_ours(case, options, tail, DPFORCE_PRECISION=precision, DPFORCE_STAGES="1")
        stages = read_timing(log, options.blocks).stages
        for stage, time in stages.items():
            print(f"  {stage:<34} {time:>11.1f} {time / timing.atoms:>9.4f}")
            yield timed(label, f"stage: {stage}", time)
        alone = sum(time for stage, time in stages.items() if stage not in FRAME_STAGES)
        print(f"  {'forces alone':<34} {alone:>11.1f} {alone / timing.atoms:>9.4f}")
        yield timed(
            label._replace(method="sum of the stages without copies"), "forces alone", alone
        )
    if peer:
        method += f"; {options.peer_model.name}" if options.peer_model else ""
        label = label._replace(program="DeePMD-kit", precision=options.peer_precision)
        yield timed(label._replace(method=method), "step", peer.step)


def time_kernels(name: str, case: Case, options: argparse.Namespace) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        frame = Path(scratch, "frame")
        log = run_ours(case, options, f"run 0\nwrite_dump all custom '{frame}' type x y z\n")
        command = [str(options.build / "bin/time_kernels"), model_words(case, options).strip("'")]
        command += [str(frame), *options.kernels.split()]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    print(f"{name}, kernels alone:\n{done.stdout}", end="", flush=True)
    if done.returncode != 0:
        sys.exit("bench: time_kernels failed")
    label = label_figures(name, case, options, log)._replace(method="--kernels")
    widened = f"{label.settings} fitting={options.kernels}".strip()
    for work, precision, time in re.findall(r"(\w+)(?:, (\w+))? +(\S+) us per atom", done.stdout):
        settings = widened if options.kernels and work == "forces" else label.settings
        row = label._replace(settings=settings, precision=precision)
        yield measured(row, f"{work} alone", float(time), "us/atom")


def record(options: argparse.Namespace, figures: list[Figure]) -> None:
    try:
        if options.record:
            merge(options.record, figures)
    except (OSError, ValueError) as error:
        sys.exit(f"bench: {error}")


def main() -> None:
    options = parse_arguments()
    cases = [(Path(n).name, choose_case(n, options)) for n in options.case or ["water-1536"]]
    record(options, [])  # a file that will not do is found before the runs
    if options.kernels is None:
        print(f"{'':<26} {'atoms':>9} {'us/step':>11} {'us/atom':>9} {'in Pair':>9}")
    time_case = time_steps if options.kernels is None else time_kernels
    for name, case in cases:
        record(options, list(time_case(name, case, options)))


if __name__ == "__main__":
    main()
