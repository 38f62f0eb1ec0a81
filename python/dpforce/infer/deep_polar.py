"""Where DeePMD-kit has these classes."""

from .deep_tensor import DeepGlobalPolar, DeepPolar

__all__ = ["DeepGlobalPolar", "DeepPolar"]
