"""Runs what a user would type, as it is or with DeePMD-kit's names, and compares what it prints.

That is the fenced blocks of the manual, and the files in scripts/. references/ has what DeePMD-kit
prints for each; see make_references.py.
"""

import re
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PAGES = ("python.md", "workflows.md")
TO_DEEPMD = {"from dpforce.": "from deepmd.", '"dpforce"': '"dp"', "dpforce ": "dp "}
NUMBER = re.compile(r"(?<![\w./-])(-?\d+\.\d*(?:e[-+]\d+)?)")


def sections(page):
    """By heading: its blocks, each a language and a text."""
    parts = re.split(r"^## (.*)\n", (ROOT / "docs" / page).read_text(), flags=re.MULTILINE)
    block = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
    names = [re.sub(r"\W+", "-", f"{page[:-3]} {title}".lower()) for title in parts[1::2]]
    found = dict(zip(names, map(block.findall, parts[2::2]), strict=True))
    return {name: blocks for name, blocks in found.items() if blocks}


def scripts():
    languages = {".py": "python", ".sh": "sh"}
    paths = sorted(path for path in (HERE / "scripts").iterdir() if path.suffix in languages)
    return {path.stem: [(languages[path.suffix], path.read_text())] for path in paths}


def copy_examples(folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder / "examples" / "water"


def run(blocks, folder, with_deepmd=False):
    printed = ""
    for language, text in blocks:
        for ours, theirs in TO_DEEPMD.items() if with_deepmd else ():
            text = text.replace(ours, theirs)
        program = [sys.executable] if language == "python" else ["bash", "-eo", "pipefail"]
        done = subprocess.run(
            [*program, "-c", text], cwd=folder, text=True, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        printed += done.stdout
    return re.sub(r"(?m)^# (dpforce:|---).*\n", "", printed)


def reference_path(name):
    return HERE / "references" / f"{name}.txt"


def assert_prints_the_same(printed, expected, tolerance):
    """The words must be equal, and the numbers within the tolerance and their last digit."""
    ours, theirs = NUMBER.split(printed), NUMBER.split(expected)
    assert [text.split() for text in ours[::2]] == [text.split() for text in theirs[::2]]
    assert theirs[1::2]
    for our, their in zip(ours[1::2], theirs[1::2], strict=True):
        last_digit = 10.0 ** min(Decimal(word).as_tuple().exponent for word in (our, their))
        assert abs(float(our) - float(their)) <= tolerance + 1.01 * last_digit, (our, their)
