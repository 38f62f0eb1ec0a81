"""What `deepmd.infer` offers for energy models, under the same names."""

from ..frames import FrameError
from .deep_pot import DeepPot
from .model_devi import calc_model_devi

DeepEval = DeepPotential = DeepPot

__all__ = ["DeepEval", "DeepPot", "DeepPotential", "FrameError", "calc_model_devi"]
