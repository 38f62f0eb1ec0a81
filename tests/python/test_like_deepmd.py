"""Each script prints what it does with DeePMD-kit, with only the import or the command changed."""

import data_sets
import pytest
from user_scripts import assert_prints_the_same, reference_path, run, scripts


@pytest.mark.parametrize("name", scripts())
def test_script(name, tmp_path):
    printed = run(scripts()[name], data_sets.lay_out(tmp_path))
    assert_prints_the_same(printed, reference_path(name).read_text(), 1e-7)


@pytest.mark.parametrize("printed", ["e 1.0000003", "e nan", "f 1.0000000", "e 1.0000000 2.0"])
def test_the_comparison_can_fail(printed):
    with pytest.raises(AssertionError):
        assert_prints_the_same(printed, "e 1.0000000", 1e-7)
