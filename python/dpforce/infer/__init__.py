"""What `deepmd.infer` offers, under the same names."""

from ..frames import FrameError
from .deep_eval import DeepEval
from .deep_pot import DeepPot
from .deep_tensor import DeepDipole, DeepGlobalPolar, DeepPolar
from .model_devi import calc_model_devi

DeepPotential = DeepEval

__all__ = [
    "DeepDipole",
    "DeepEval",
    "DeepGlobalPolar",
    "DeepPolar",
    "DeepPot",
    "DeepPotential",
    "FrameError",
    "calc_model_devi",
]
