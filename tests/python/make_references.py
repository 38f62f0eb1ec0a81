"""Records what DeePMD-kit prints for the manual's blocks and for scripts/.

Run it in an environment with deepmd-kit[cpu,torch,lmp]==3.2.0 and requirements.txt, and without
dpforce. Name `scripts`, a script or a page to renew only those.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import data_sets
import user_scripts

# `dp` logs its report, where `dpforce` prints it.
PRINTING_DP = """#!/bin/bash
set -o pipefail
{dp} "$@" 2>&1 |
  sed -nE 's/.*DEEPMD INFO +((# |Energy|Force|Virial|Stress|Atomic|Dipole|Polar|The unit).*)/\\1/p'
"""
PAIR_STYLE_BANNER = r" *>>> Info of model.*\n(.*\n){3}"


def record(name, blocks, folder):
    printed = user_scripts.run(blocks, folder, with_deepmd=True)
    user_scripts.reference_path(name).write_text(re.sub(PAIR_STYLE_BANNER, "", printed))


with tempfile.TemporaryDirectory() as scratch:
    dp = Path(scratch, "dp")
    dp.write_text(PRINTING_DP.format(dp=shutil.which("dp")))
    dp.chmod(0o755)
    os.environ["PATH"] = scratch + os.pathsep + os.environ["PATH"]
    wanted = set(sys.argv[1:]) or {"scripts", *user_scripts.PAGES}
    for name, blocks in user_scripts.scripts().items():
        if wanted & {"scripts", name}:
            record(name, blocks, data_sets.lay_out(Path(tempfile.mkdtemp(dir=scratch))))
    for page in wanted.intersection(user_scripts.PAGES):
        folder = user_scripts.copy_examples(Path(scratch, page))
        for name, blocks in user_scripts.sections(page).items():
            record(name, blocks, folder)
