"""The commands on formats that DeePMD-kit does not read, what `label` writes, and bad input.

scripts/test.sh ties the errors on data/ to DeePMD-kit's. Here the same frames in other formats
must give the same errors.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import ase.io
import data_sets
import dpdata
import numpy as np
import pytest
from ase import Atoms
from cases import assert_close, read_case
from data_sets import MODELS, TYPES, waters
from dpdata.data_type import Axis, DataType
from dpforce import cli
from dpforce.cli import progress
from dpforce.data import ase_files, system
from matplotlib.image import imread

WATER = "models/water-0.pb"
COMMITTEE = "models/water-0.pb models/water-1.pb"
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(data_sets.lay_out(tmp_path))
    return tmp_path


@pytest.fixture
def dpforce(capsys, monkeypatch):
    """Runs a command in this process, and returns all that it prints."""

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["dpforce", *line.split()])
        with pytest.raises(SystemExit) as raised:
            cli.main()
        printed = "".join(capsys.readouterr())
        assert raised.value.code == status, printed
        return printed

    return run


def average(report):
    lines = re.findall(r"(.*\S) *: (\S+) eV", report.split("weighted average")[1])
    return {name: float(value) for name, value in lines if "weighted" not in name}


def plain():
    return dpdata.LabeledSystem("data/plain", fmt="deepmd/npy")


def write_with_virials(path):
    """As GPUMD's and QUIP's files have them. A stress would lose the part that is not symmetric."""
    images = plain().to("ase/structure")
    for atoms, virial in zip(images, plain()["virials"], strict=True):
        atoms.info.update(Energy=atoms.get_potential_energy(), virial=virial)
        atoms.new_array("force", atoms.get_forces())
        atoms.calc = None
    ase.io.write(path, images, format="extxyz")


def write_as_gpumd_may(path):
    """With keys in lower case and no pbc. An editor has added a mark and blank lines."""
    write_with_virials(path)
    text = Path(path).read_text().replace(' pbc="T T T"', "").replace("\n6\n", "\n\n6\n")
    text = text.replace("Lattice", "lattice").replace("Properties", "properties")
    Path(path).write_text(text, encoding="utf-8-sig")


@pytest.mark.parametrize(
    ("write", "arguments"),
    [
        (lambda: plain().to("deepmd/raw", "raw"), "raw"),
        (lambda: plain().to("deepmd/hdf5", "a.h5"), "a.h5"),
        (lambda: None, "plain.hdf5#/plain"),
        (lambda: dpdata.MultiSystems(plain()).to("deepmd/npy/mixed", "a"), "a"),
        (lambda: dpdata.MultiSystems(plain()).to("deepmd/lmdb", "a.lmdb"), "a.lmdb"),
        (lambda: dpdata.MultiSystems(plain()).to("quip/gap/xyz", "a"), "a --format quip/gap/xyz"),
        (lambda: write_as_gpumd_may("a.xyz"), "a.xyz"),
        (lambda: write_as_gpumd_may("a"), "a --format gpumd/xyz"),
        (lambda: write_with_virials("a.txt"), "a.txt --format xyz"),
        (lambda: write_with_virials("a@1.xyz.gz"), "a@1.xyz.gz"),
        (lambda: write_with_virials("a.txt"), "a.txt --format extxyz"),
    ],
)
def test_formats(dpforce, write, arguments):
    write()
    expected = average(dpforce(f"test -m {WATER} -s data/plain"))
    assert len(expected) == 12
    assert average(dpforce(f"test -m {WATER} -s {arguments}")) == pytest.approx(expected, rel=1e-5)


def test_a_format_of_one_system_in_dpdata(dpforce):
    plain().to("n2p2", "input.data")
    expected = average(dpforce(f"test -m {WATER} -s data/plain"))["Force  RMSE"]
    errors = average(dpforce(f"test -m {WATER} -s input.data --format n2p2"))
    assert errors["Force  RMSE"] == pytest.approx(expected, rel=1e-4)


def test_parameters_in_dpdatas_formats(dpforce, monkeypatch):
    with monkeypatch.context() as patch:
        fparam = DataType("fparam", np.ndarray, (Axis.NFRAMES, 2), required=False)
        aparam = DataType("aparam", np.ndarray, (Axis.NFRAMES, Axis.NATOMS, 3), required=False)
        patch.setattr(
            dpdata.LabeledSystem, "DTYPES", (*dpdata.LabeledSystem.DTYPES, fparam, aparam)
        )
        dpdata.LabeledSystem("parameters", fmt="deepmd/npy").to("deepmd/lmdb", "a.lmdb")
    command = "test -m models/fparam-aparam.pb -s "
    assert average(dpforce(command + "a.lmdb")) == average(dpforce(command + "parameters"))


def test_text_files_as_users_save_them(dpforce, folder):
    expected = average(dpforce(f"test -m {WATER} -s data"))
    (folder / "data/plain/type_map.raw").write_bytes(b"\xef\xbb\xbfH\r\nO\r\nXe\r\n")
    (folder / "data/plain/type.raw").write_bytes(b"\xef\xbb\xbf1 0 0 0 1 0\r\n")
    (folder / "data/clusters/type_map.raw").unlink()
    (folder / "list").write_bytes(b"\xef\xbb\xbfdata/plain \r\n\r\ndata/clusters")
    (folder / "data/loop").symlink_to(".")
    (folder / "in.yaml").write_text(
        "training: {validation_data: {systems: ., rglob_patterns: [plain, clusters]}}"
    )
    for source in ("-f list", "-s data", "-s data/plain data/clusters", "--valid-data in.yaml"):
        assert average(dpforce(f"test -m models/water-0 {source}")) == pytest.approx(expected)


@pytest.mark.parametrize("source", ["data/plain", "a.xyz"])
def test_chunks_change_nothing(dpforce, monkeypatch, source):
    write_with_virials("a.xyz")

    def outputs(name):
        dpforce(f"model-devi -m {COMMITTEE} -s {source} --atomic -f 5 -o {name}")
        options = "", "-n 2", "-n 99999999999", "-n 2 --shuffle-test -r 3"
        errors = [average(dpforce(f"test -m {WATER} -s {source} {each}")) for each in options]
        return np.append(np.loadtxt(name), [list(each.values()) for each in errors])

    whole = outputs("whole")
    for module in (system, ase_files):
        monkeypatch.setattr(module, "CHUNK_ATOMS", 1)
    assert_close(outputs("parts"), whole, 1e-6)


def varied_images():
    """A crystal, a cluster, a slab, and the crystal with its atoms in another order."""
    coords, cells = waters(1)
    crystal = Atoms(["OH"[kind] for kind in TYPES], coords[0], cell=cells[0], pbc=True)
    cluster, slab = Atoms("OH2", coords[0, :3]), crystal[:5]
    slab.pbc = True, False, True
    return [crystal, cluster, slab, crystal[[1, 0, 4, 2, 3, 5]]]


def test_frames_of_one_file_may_differ(dpforce):
    ase.io.write("all.traj", varied_images())
    dpforce(f"model-devi -m {COMMITTEE} -s all.traj --atomic -o together")
    for index, atoms in enumerate(varied_images()):
        ase.io.write("one.traj", atoms)
        dpforce(f"model-devi -m {COMMITTEE} -s one.traj --atomic -o {index}.out")
        together = np.loadtxt("together", skiprows=2 + index, max_rows=1)
        assert_close(together, [index, *np.loadtxt(f"{index}.out")[1:]], 1e-6)


def lammps_files(case):
    """With numbers for types, in the order H O."""
    side = np.diag(case.cell)
    rows = "".join(
        f"{index + 1} {2 - kind} {x} {y} {z}\n"
        for index, (kind, (x, y, z)) in enumerate(zip(case.types, case.coords, strict=True))
    )
    (_, _, _), (xy, _, _), (xz, yz, _) = case.cell
    box = "".join(
        f"0 {length} {axis}lo {axis}hi\n" for length, axis in zip(side, "xyz", strict=True)
    )
    data = f"#\n{len(case.types)} atoms\n2 atom types\n{box}{xy} {xz} {yz} xy xz yz\n\n"
    bounds = (
        f"{min(0, xy, xz, xy + xz)} {side[0] + max(0, xy, xz, xy + xz)} {xy}\n"
        f"{min(0, yz)} {side[1] + max(0, yz)} {xz}\n0 {side[2]} {yz}\n"
    )
    dump = f"ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n{len(case.types)}\n"
    dump += f"ITEM: BOX BOUNDS xy xz yz pp pp pp\n{bounds}ITEM: ATOMS id type x y z\n"
    return {"a.data": f"{data}Atoms # atomic\n\n{rows}", "a.dump": dump + rows}


@pytest.mark.parametrize(
    "source",
    ["a.dump", "a.dump --format lammps/dump", "a.data", "a.data --format lmp"],
)
@pytest.mark.parametrize("type_map", ["", "--type-map H O"])
def test_lammps_types_go_by_position(dpforce, folder, source, type_map):
    case = read_case("cases/resnet-dt")
    if not type_map:
        case.types = 1 - case.types
    for name, text in lammps_files(case).items():
        (folder / name).write_text(text)
    dpforce(f"label -m {case.model} -s {source} {type_map} -o out.traj")
    assert_close(ase.io.read("out.traj").get_forces(), case.forces)


def test_lammps_types_that_cannot_be_named(dpforce, folder):
    case = read_case("cases/resnet-dt")
    files = lammps_files(case)
    command = f"label -m {case.model} -o out.traj -s a.data --format lammps-data"
    (folder / "a.data").write_text(files["a.data"] + "\nMasses\n\n1 1\n2 1\n")
    assert "masses do not name its elements" in dpforce(command, 1)
    assert "type 2 has no element" in dpforce(command + " --type-map H", 1)
    (folder / "a.dump").write_text(files["a.dump"])
    assert "has no element" in dpforce(f"test -m {case.model} -s a.dump --type-map H", 1)
    (folder / "a.data").write_text(files["a.data"] + "\nMasses\n\n1 1.008\n2 16\n")
    dpforce(command.replace("lammps-data", "lammps/lmp"))
    assert_close(ase.io.read("out.traj").get_forces(), case.forces)


@pytest.mark.parametrize(("head", "unit"), [("", 1), ("ITEM: UNITS\nreal\n", 23.0605478)])
def test_a_dump_has_forces_but_no_energy(dpforce, folder, head, unit):
    case = read_case("cases/resnet-dt")
    lines = lammps_files(case)["a.dump"].splitlines()
    columns = ["fx fy fz", *(" ".join(map(str, force)) for force in unit * case.forces)]
    lines[8:] = map(" ".join, zip(lines[8:], columns, strict=True))
    (folder / "a.dump").write_text(head + "\n".join(lines) + "\n")
    errors = average(dpforce(f"test -m {case.model} -s a.dump --type-map H O"))
    assert errors == pytest.approx({"Force  MAE": 0, "Force  RMSE": 0}, abs=1e-6)


@pytest.mark.parametrize("option", ["", "--atomic"])
def test_tensors_from_ase(dpforce, folder, option):
    """scripts/test-tensors.sh ties polar/b to DeePMD-kit."""
    arrays = {path.stem: np.load(path) for path in folder.glob("polar/b/set.000/*")}
    images = [Atoms(np.array(["H", "O"])[TYPES[::-1]], x.reshape(6, 3)) for x in arrays["coord"]]
    for frame, atoms in enumerate(images):
        atoms.info["dipole"] = arrays["dipole"][frame]
        atoms.new_array("atomic_dipole", arrays["atom_dipole"][frame].reshape(6, 3))
    ase.io.write("a.xyz", images)
    for source, prefix in (("polar/b", "npy"), ("a.xyz --plot a.svg", "ase")):
        dpforce(f"test -m tensors/dipole.pb -s {source} -d {prefix} {option}")
    assert_close(np.loadtxt("ase.out"), np.loadtxt("npy.out"), 1e-6)
    assert "Dipole: MAE" in (folder / "a.svg").read_text()


def write_case(case, path):
    symbols = np.array(["O", "H"])[case.types]
    atoms = Atoms(symbols, case.coords, cell=case.cell, pbc=True, info={"source": "kept"})
    atoms.info.update(fparam=case.fparam, virial=np.ones((3, 3)))
    atoms.new_array("aparam", case.aparam)
    atoms.new_array("force", np.ones((len(atoms), 3)))
    ase.io.write(path, [atoms, atoms])


@pytest.mark.parametrize("output", ["out.xyz", "out.traj"])
def test_label_for_ase(dpforce, output):
    case = read_case("cases/fparam-aparam")
    write_case(case, "in.xyz")
    dpforce(f"label -m {case.model} -s in.xyz -o {output} --atomic")
    _, atoms = ase.io.read(output, ":")
    assert atoms.info.keys() - {"aparam"} == {"source", "fparam"}
    assert not atoms.has("force")
    assert_close(atoms.get_potential_energy(), case.energy, 1e-6)
    assert_close(atoms.get_potential_energies(), case.atom_energies)
    assert_close(atoms.get_forces(), case.forces)
    assert_close(-atoms.get_volume() * atoms.get_stress(voigt=False).ravel(), case.virial, 1e-6)
    # The parameters are still there, and the labels are read as they were written.
    errors = re.findall(r": (\S+) eV", dpforce(f"test -m {case.model} -s {output} --atomic"))
    assert len(errors) == 14 + 12 and all(float(error) < 1e-7 for error in errors)


def test_label_for_deepmd(dpforce):
    case = read_case("cases/fparam-aparam")
    write_case(case, "in.xyz")
    dpforce(f"label -m {case.model} -s in.xyz -o out")
    labeled = dpdata.LabeledSystem("out/O16H32", fmt="deepmd/npy")
    assert_close(labeled["coords"], [case.coords] * 2)
    assert_close(labeled["energies"], [case.energy] * 2, 1e-6)
    assert_close(labeled["forces"], [case.forces] * 2)
    assert_close(labeled["virials"][1].ravel(), case.virial, 1e-6)
    assert_close(np.load("out/O16H32/set.000/aparam.npy")[1], case.aparam.ravel())


@pytest.mark.parametrize(
    ("source", "systems"),
    [
        ("data", ["clusters", "plain"]),
        ("plain.hdf5", ["."]),
        ("mixed", ["O1H2", "O2H3", "O2H4"]),
        ("a.traj", ["O1H2-nopbc", "O2H4"]),
    ],
)
def test_label_keeps_each_frame_whole(dpforce, folder, source, systems):
    ase.io.write("a.traj", [atoms for atoms in varied_images() if len(atoms) != 5])
    frame_counts = []
    for output in ("out", "out.traj"):
        dpforce(f"label -m {WATER} -s {source} -o {output}")
        report = dpforce(f"test -m {WATER} -s {output}")
        assert max(average(report).values()) < 1e-8
        frame_counts.append(sum(map(int, re.findall(r"test data : (\d+)", report))))
    assert frame_counts == [5 if source == "data" else 3] * 2
    found = (os.path.relpath(path.parent, "out") for path in folder.glob("out/**/type.raw"))
    assert sorted(found) == systems


def test_a_model_with_no_type_map(dpforce):
    case = read_case("cases/release-0")
    ase.io.write(
        "a.traj", Atoms(np.array(["O", "H"])[case.types], case.coords, cell=case.cell, pbc=True)
    )
    command = f"label -m {case.model} -s a.traj -o out.traj"
    assert "give --type-map" in dpforce(command, 1)
    dpforce(command + " --type-map O H")
    assert_close(ase.io.read("out.traj").get_forces(), case.forces)


def test_a_bad_frame(dpforce):
    dpforce(f"model-devi -m {COMMITTEE} -s data/plain -o good")
    coords = np.load("data/plain/set.000/coord.npy")
    coords[0, :3] = coords[0, 3:6]
    np.save("data/plain/set.000/coord.npy", coords)
    np.save("data/plain/set.001/coord.npy", np.full((1, 18), np.nan))
    with pytest.warns(UserWarning, match="data/plain: frame [02]: atom . .*; its row is inf"):
        dpforce(f"model-devi -m {COMMITTEE} -s data/plain -o bad")
    good, bad = np.loadtxt("good"), np.loadtxt("bad")
    assert np.isposinf(bad[[0, 2], 1:]).all()
    assert_close(bad[1], good[1], 1e-6)
    assert "data/plain: frame 0: atom" in dpforce(f"test -m {WATER} -s data/plain", 1)


def test_parity_plots(dpforce, folder):
    data_sets.write_system(folder / "many", [300], virial=9)
    dpforce(f"test -m {WATER} -s many --plot a.png")
    assert imread("a.png").std() > 0.05
    errors = average(dpforce(f"test -m {WATER} -s data --plot a.svg"))
    title = f"Force: MAE {errors['Force  MAE']:.3g}, RMSE {errors['Force  RMSE']:.3g}"
    assert title in (folder / "a.svg").read_text()


def test_progress(dpforce, monkeypatch):
    assert not dpforce(f"model-devi -m {COMMITTEE} -s data")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LOG_LINES", 0)
    lines = dpforce(f"model-devi -m {COMMITTEE} -s data").splitlines()
    assert lines[-1] == "dpforce: 5 of 5 frames, 0 min 0 s left"


@pytest.mark.parametrize(
    ("spoil", "line", "message"),
    [
        ("", "test -s absent", "absent: there is no such file"),
        ("mkdir a", "test -s a", "a: it holds no system"),
        ("echo > a.q", "test -s a.q", "a.q: its format is unknown"),
        ("echo 3 > a.xyz", "test -s a.xyz", "a.xyz: "),
        ("echo > a.hdf5", "test -s a.hdf5", "a.hdf5: "),
        ("", "test -s plain.hdf5#/other", "there is no group /other"),
        ("", "test -s list --format xzy", "xzy is a format of neither"),
        ("", "test -s list --format vasp/outcar", "list: "),
        (r"printf '1\n\nNa 0 0 0' > a.xyz", "test -s a.xyz", "a.xyz: frame 0: Na is not in the"),
        (r"printf '1\n\nO 0 0 0' > a.xyz", "test -s a.xyz", "no energies, forces or virials"),
        (r"printf '1\n\nO 0 0 0' > a.xyz", "model-devi -s a.xyz --real_error", "needs energies"),
        ("echo Xe O > data/plain/type_map.raw", "test -s data", "data/plain: Xe is not in the"),
        ("echo O > data/plain/type_map.raw", "test -s data", "type 1 has no element"),
        ("echo 0 1 1 > data/plain/type.raw", "test -s data", "but there are 3 atoms"),
        ("rm data/clusters/nopbc", "test -s data", "neither set.000/box.npy nor a file nopbc"),
        ("cp data/plain/set.00{1,0}/force.npy", "test -s data", "force has the shape (1, 18)"),
        ("truncate -s 150 data/plain/set.000/force.npy", "test -s data", "set.000/force.npy"),
        ("", "test -s data/clusters --atomic", "needs the atoms' energies"),
        ("", "test -s data -m models/fparam.pb", "fparam"),
        ("", "test -s data -m tensors/dipole.pb", "it has no labels named dipole"),
        ("", "test -s data -m tensors/polar.pb -a", "no labels named atomic_polarizability"),
        ("", "label -s data -m tensors/dipole.pb -o a", "gives dipoles, not energies"),
        ("", "model-devi -s data -m tensors/dipole.pb", "gives dipoles, not energies"),
        (r"printf '1\n\n1 0 0 0' > a.xyz", "test -s a.xyz", "'1' is not the symbol of an element"),
        ("", "test -s data -m absent.pb", "absent.pb: cannot read"),
        ("", "test --valid-data input.json", "input.json: it has no training.validation_data"),
        ("", "test -s data --plot a.doc", "must end in .png"),
        ("", "test -s data --plot absent/a.png", "no such folder"),
        ("", "model-devi -s data -o absent/a", "absent/a"),
        ("", f"model-devi -s data -m {WATER} models/five-elements.pb", "type maps"),
        ("", "label -s data -o mixed", "mixed exists"),
        ("", "label -s data data/plain -o a", "given twice"),
    ],
)
def test_bad_input(dpforce, spoil, line, message):
    subprocess.run(["bash", "-c", spoil], check=True)
    command, rest = line.split(maxsplit=1)
    last_line = dpforce(f"{command} -m {WATER} {rest}", 1).splitlines()[-1]
    assert last_line.startswith("dpforce: ") and message in last_line


def test_a_slab_is_not_written_as_a_crystal(dpforce):
    ase.io.write("a.traj", varied_images())
    assert "cannot hold a slab" in dpforce(f"label -m {WATER} -s a.traj -o out", 1)


def test_wrong_command_lines(dpforce):
    assert "give --head NAME" in dpforce("test -m models/pt-heads.pt --head Gas", 2)
    assert "not a whole number" in dpforce("test -n -1", 2)
    assert "not a number of 0 or more" in dpforce("model-devi --relative nan", 2)


def test_a_missing_package_is_named(dpforce, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "pip install h5py" in dpforce(f"test -m {WATER} -s plain.hdf5", 1)


def test_one_command_has_them_all():
    """The C tool hands over to Python, and Python's entry point to the C tool."""
    from_python = [sys.executable, "-c", "from dpforce.cli import main; main()"]
    for program in ([shutil.which("dpforce")], from_python):
        for words, text in (
            (["--help"], "dpforce model-devi"),
            (["info", MODELS / "water-0.pb"], "se_e2_a"),
            (["label", "--help"], "usage: dpforce label"),
        ):
            assert text in subprocess.check_output([*program, *words], text=True)


def test_ctrl_c_ends_a_command(folder):
    data_sets.write_system(folder / "data" / "very-long", [50_000])
    words = ["dpforce", "test", "-m", WATER, "-s", "data"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        words,
        **pipes,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        next(line for line in process.stdout if "data/plain" in line)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith("dpforce: interrupted\n")
    assert process.returncode == 130
