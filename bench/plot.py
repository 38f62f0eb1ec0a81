"""Draws docs/performance.svg from the first table in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent.parent / "docs"
SERIES = [
    ("DeePMD-kit, float64", 1, "#8a8a8a"),
    ("dpforce, double", 3, "#1f5fa8"),
    ("dpforce, mixed", 4, "#6fb1e8"),
]


def read_rows() -> list[list[str]]:
    table = re.search(r"(^\|.*\n)+", (DOCS / "performance.md").read_text(), re.MULTILINE)
    assert table
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table[0].splitlines()[2:]]


def main() -> None:
    rows = [row for row in read_rows() if "per step" not in row[0]]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "dpforce"})
    figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    for place, (label, column, colour) in enumerate(SERIES):
        rates = [1 / float(row[column].split()[0]) for row in rows]
        places = [number + 0.27 * (place - 1) for number in range(len(rows))]
        axes.bar_label(axes.bar(places, rates, 0.25, label=label, color=colour), fmt="%.1f")
    axes.set_xticks(range(len(rows)), [row[0].replace(", ", "\n") for row in rows])
    axes.set_ylabel("Million atom-steps per second")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(SERIES), frameon=False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
