"""Makes the five-element and odd-width models of the benchmark from a trained water model.

usage: PYTHONPATH=tests/fixtures python bench/make_models.py WATER_MODEL FOLDER

Needs DeePMD-kit. Both keep the trained nets, so their tables are of a real size and their water
stays water.
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from deepmd.tf.env import tf
from graphs import build, freeze, make_model
from numpy.typing import NDArray

Floats = NDArray[np.float64]
FIVE_TYPES = [0, 1, 0, 1, 1]  # the water type that each stands for


def read_constants(graph: Any) -> dict[str, Floats]:
    constants = (node for node in graph.node if node.op == "Const")
    return {node.name: tf.make_ndarray(node.attr["value"].tensor) for node in constants}


class Water:
    def __init__(self, path: Path, suffix: str = "") -> None:
        """With a suffix, reads that part of a hybrid."""
        graph = tf.GraphDef.FromString(path.read_bytes())
        constants = read_constants(graph).items()
        self.values = {name.replace(f"{suffix}/", "/"): value for name, value in constants}
        self.environment = next(node.attr for node in graph.node if node.op == "ProdEnvMatA")
        self.sel = list(self.environment["sel_a"].list.i)
        self.embedding = self.widths(r"filter_type_0/matrix_\d+_0")
        self.fitting = self.widths(r"layer_\d+_type_0/matrix")
        self.axis = len(self.values["layer_0_type_0/matrix"]) // self.embedding[-1]

    def widths(self, pattern: str) -> list[int]:
        return [v.shape[1] for name, v in self.values.items() if re.fullmatch(pattern, name)]

    def config(self, names: list[str], sel: list[int], axis: int, fitting: list[int]) -> Any:
        descriptor = {
            "type": "se_e2_a",
            "sel": sel,
            "rcut": self.environment["rcut_r"].f,
            "rcut_smth": self.environment["rcut_r_smth"].f,
            "neuron": self.embedding,
            "axis_neuron": axis,
        }
        fitting_net = {"neuron": fitting, "resnet_dt": "layer_1_type_0/idt" in self.values}
        return {"type_map": names, "descriptor": descriptor, "fitting_net": fitting_net}


def write(path: Path, config: Any, value_of: Callable[[str, list[int]], Floats | None]) -> None:
    with tf.Graph().as_default(), tf.Session() as session:
        model = make_model(config)
        build(model)
        session.run(tf.global_variables_initializer())
        for variable in tf.global_variables():
            shape = variable.shape.as_list()
            value = value_of(variable.op.name, shape)
            if value is not None:
                variable.load(value.reshape(shape), session)
        freeze(session, model, path)


def write_five_elements(water: Water, folder: Path) -> None:
    def value_of(name: str, shape: list[int]) -> Floats | None:
        if re.search("descrpt_attr/t_", name):
            return np.tile(water.values[name][FIVE_TYPES, :4], shape[1] // 4)
        if "_type_" not in name:
            return None
        type_number = r"(?<=_type_)\d+|(?<=_\d_)\d+$"
        return water.values[re.sub(type_number, lambda t: str(FIVE_TYPES[int(t[0])]), name)]

    sel = [water.sel[t] // FIVE_TYPES.count(t) for t in FIVE_TYPES]
    config = water.config(["O", "H", "O2", "H2", "H3"], sel, water.axis, water.fitting)
    write(folder / "five-elements.pb", config, value_of)


def write_odd_widths(water: Water, folder: Path) -> None:
    """One more axis column and 11 more neurons a layer, which feed nothing."""
    rng = np.random.default_rng(1)

    def value_of(name: str, shape: list[int]) -> Floats | None:
        if name not in water.values or "layer_" not in name:
            return water.values.get(name) if re.search("filter|descrpt_attr/t_", name) else None
        old = water.values[name]
        if name.startswith("layer_0") and name.endswith("matrix"):
            by_axis = old.reshape(-1, water.axis, old.shape[1])
            old = np.pad(by_axis, [(0, 0), (0, 1), (0, 0)]).reshape(shape[0], -1)
        widened = rng.normal(0, 0.05, shape)
        widened[..., : old.shape[-1]] = 0
        widened[tuple(slice(size) for size in old.shape)] = old
        return widened

    config = water.config(["O", "H"], water.sel, water.axis + 1, [n + 11 for n in water.fitting])
    write(folder / "odd-widths.pb", config, value_of)


if __name__ == "__main__":
    source = Water(Path(sys.argv[1]))
    write_five_elements(source, Path(sys.argv[2]))
    write_odd_widths(source, Path(sys.argv[2]))
