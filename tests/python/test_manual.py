"""The manual's blocks run, in order, and print what they do with DeePMD-kit."""

import os

import pytest
from user_scripts import PAGES, assert_prints_the_same, copy_examples, reference_path, run, sections

NEED_LAMMPS = ("workflows-dpti", "workflows-lammps-s-python-module")
# In eV, A, THz and bar. Most sections start from the end of a relaxation.
TOLERANCE = 1e-5


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return copy_examples(tmp_path_factory.mktemp("manual"))


@pytest.mark.parametrize(
    ("page", "name"), [(page, name) for page in PAGES for name in sections(page)]
)
def test_section(page, name, folder):
    if name in NEED_LAMMPS and "LAMMPS_PLUGIN_PATH" not in os.environ:
        pytest.skip("it needs LAMMPS's library and Python module")
    printed = run(sections(page)[name], folder)
    assert_prints_the_same(printed, reference_path(name).read_text(), TOLERANCE)
