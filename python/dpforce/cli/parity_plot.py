"""Predictions against labels, a panel for each quantity."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from ..frames import Floats
from .comparison import Errors, Pair

PANELS = {
    "e_peratom": ("Energy", "eV/atom"),
    "f": ("Force", "eV/Å"),
    "v_peratom": ("Virial", "eV/atom"),
    "e_atom": ("Atomic energy", "eV"),
    "dipole": ("Dipole", "as in the data"),
    "polarizability": ("Polarizability", "as in the data"),
}
MOST_DOTS = 5000  # with more, a panel shows their density


def _draw(axes: Axes, points: Floats) -> None:
    points = points[:, np.isfinite(points).all(axis=0)]
    low, high = (points.min(), points.max()) if points.size else (0.0, 0.0)
    margin = 0.05 * (high - low) or 1.0
    limits = low - margin, high + margin
    if points.shape[1] > MOST_DOTS:
        cells = axes.hexbin(*points, gridsize=90, extent=limits * 2, bins="log", mincnt=1, lw=0)
        axes.figure.colorbar(cells, label="Values", shrink=0.8)
    else:
        axes.plot(*points, ".", markersize=4, alpha=0.6)
    axes.plot(limits, limits, color="gray", linewidth=0.8)
    axes.set(xlim=limits, ylim=limits, aspect="equal")
    axes.locator_params(nbins=3)  # energies have many digits
    axes.ticklabel_format(useOffset=False)


class ParityPlot:
    def __init__(self, path: Path) -> None:
        """Refuses now what would fail at the end of a long job."""
        if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
            raise ValueError(f"{path}: a plot's name must end in .png, .pdf, .svg or the like")
        if not path.parent.is_dir():
            raise ValueError(f"{path}: there is no such folder")
        self._path = path
        self._points: defaultdict[str, list[Floats]] = defaultdict(list)

    def add(self, pairs: dict[str, Pair]) -> None:
        for name in PANELS.keys() & pairs.keys():
            pair = pairs[name]
            self._points[name].append(np.stack([pair.label.ravel(), pair.prediction.ravel()]))

    def save(self, errors: Errors) -> None:
        names = [name for name in PANELS if name in self._points]
        figure = Figure(figsize=(4.6 * len(names), 4.2), layout="constrained")
        for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            title, unit = PANELS[name]
            mae, rmse = errors.mae_and_rmse(name)
            _draw(axes, np.concatenate(self._points[name], axis=1))
            axes.set(xlabel=f"Label, {unit}", ylabel=f"Prediction, {unit}")
            axes.set_title(f"{title}: MAE {mae:.3g}, RMSE {rmse:.3g}", fontsize="medium")
        figure.savefig(self._path, dpi=150)
