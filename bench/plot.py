"""Draws docs/performance.svg from docs/performance.csv."""

import matplotlib.pyplot as plt
from figures import PUBLISHED, Figure, read

DEVICE = "NVIDIA H100 80GB HBM3"
HOSTS = {"DeePMD-kit": "Intel family 6 model 207", "dpforce": "Intel family 6 model 143"}
CASES = [
    ("Water", "water", "water.pb", 98304),
    ("Copper", "copper", "copper.pb", 108000),
    ("Copper at 8 A", "copper-8A", "copper-8A.pb", 108000),
]
SERIES = [
    ("DeePMD-kit", "float64", "#8a8a8a"),
    ("dpforce", "double", "#1f5fa8"),
    ("dpforce", "mixed", "#6fb1e8"),
]


def read_rates(program: str, precision: str) -> list[float]:
    values = {figure.subject(): figure.value for figure in read(PUBLISHED)}
    steps = (
        Figure(case, "", model, str(atoms), DEVICE, HOSTS[program], program, precision, "step")
        for _, case, model, atoms in CASES
    )
    return [1 / float(values[step.subject()]) for step in steps]


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "dpforce"})
    figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    for place, (program, precision, color) in enumerate(SERIES):
        rates, label = read_rates(program, precision), f"{program}, {precision}"
        places = [number + 0.27 * (place - 1) for number in range(len(CASES))]
        axes.bar_label(axes.bar(places, rates, 0.25, label=label, color=color), fmt="%.1f")
    axes.set_xticks(range(len(CASES)), [f"{name}\n{atoms:,} atoms" for name, *_, atoms in CASES])
    axes.set_ylabel("Million atom-steps per second")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(SERIES), frameon=False)
    figure.savefig(PUBLISHED.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
