"""Deep Potential models on the GPU and the CPU. See `dpforce.infer` and `dpforce.calculator`."""


def __getattr__(name: str) -> object:
    """DeePMD-kit has DeepPotential here too. Importing it at once would load the library."""
    if name != "DeepPotential":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .infer import DeepPotential

    return DeepPotential
