"""Where DeePMD-kit has this class."""

from .deep_tensor import DeepDipole

__all__ = ["DeepDipole"]
