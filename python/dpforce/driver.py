"""The driver for dpdata, which finds it as a plugin: `system.predict(model, driver="dpforce")`."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from dpdata.driver import Driver

from .elements import Translation, number_names

if TYPE_CHECKING:
    from .infer import DeepPot

__all__ = ["DPDriver"]


class DPDriver(Driver):
    """`dp` is a model's file or a DeepPot. The options are those of DeepPot."""

    def __init__(self, dp: "str | os.PathLike[str] | DeepPot", **options: Any) -> None:
        # Only now, since every `import dpdata` imports this module.
        from .infer import DeepPot

        if isinstance(dp, DeepPot) and options:
            raise ValueError("a DeepPot has its own options")
        self.dp = dp if isinstance(dp, DeepPot) else DeepPot(dp, **options)

    def label(self, data: dict[str, Any]) -> dict[str, Any]:
        """Adds energies, forces and virials. The system keeps its own order of elements."""
        model, types = self.dp.model, np.asarray(data["atom_types"])
        if model.type_names:
            types = Translation(data["atom_names"], number_names(model.type_names))(types)
        energies, forces, virials = self.dp.eval(
            data["coords"],
            None if data.get("nopbc") else data["cells"],
            types,
            fparam=data.get("fparam") if model.fparam_count else None,
            aparam=data.get("aparam") if model.aparam_count else None,
            charge_spin=data.get("charge_spin"),
        )
        labels = {
            "energies": energies[:, 0],
            "forces": forces,
            "virials": virials.reshape(-1, 3, 3),
        }
        return {**data, **labels}


Driver.register("dpforce")(DPDriver)
