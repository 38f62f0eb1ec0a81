"""Tells scikit-build-core which LAMMPS the wheel is built for, and so requires.

A plugin fits one update of one release, so the requirement is exact. With DPFORCE_PLUGIN=off
in the environment there is no plugin, and NumPy is all that the wheel requires.
"""

import os
import sysconfig
from collections.abc import Mapping
from importlib import metadata

# The one that deepmd-kit[lmp] 3.2 requires, so that it can be installed later.
DEFAULT_VERSION = "2025.7.22.2.0"
HAS_PLUGIN = os.environ.get("DPFORCE_PLUGIN") != "off"


def lammps_version() -> str:
    # pip hides the environment's packages from a build, but they are still in this folder.
    installed = metadata.distributions(name="lammps", path=[sysconfig.get_path("platlib")])
    # A LAMMPS that was not installed from PyPI's wheel has no headers, and pip must not replace it.
    for lammps in installed:
        if not os.path.exists(str(lammps.locate_file("lammps/include/lammps/pair.h"))):
            raise SystemExit(
                "dpforce: this environment's LAMMPS is not the wheel from PyPI. Use a new virtual "
                "environment, or build with CMake as docs/installing.md says. For the Python "
                "package alone, set DPFORCE_PLUGIN=off."
            )
        return lammps.version
    return DEFAULT_VERSION


def get_requires_for_dynamic_metadata(_settings: Mapping[str, object]) -> list[str]:
    return [f"lammps=={lammps_version()}", "mpich"] if HAS_PLUGIN else []


def dynamic_metadata(
    _settings: Mapping[str, object], _project: Mapping[str, object]
) -> dict[str, list[str]]:
    lammps = [f"lammps[mpi]=={lammps_version()}"] if HAS_PLUGIN else []
    return {"dependencies": ["numpy>=1.23", *lammps]}


def dynamic_wheel(_settings: Mapping[str, object]) -> dict[str, bool]:
    return {"dependencies": True}
