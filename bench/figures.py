"""The measured figures: docs/performance.csv, with one on each row.

usage: python3 bench/figures.py FILE...

merges into it the files that `bench.py --record` wrote, such as on another machine.
"""

import csv
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

PUBLISHED = Path(__file__).resolve().parent.parent / "docs/performance.csv"


class Figure(NamedTuple):
    case: str
    settings: str
    model: str
    atoms: str
    device: str
    host: str
    program: str
    precision: str
    quantity: str
    value: str = ""
    unit: str = ""
    method: str = ""

    def subject(self) -> tuple[str, ...]:
        """What was measured, and where. A file has one figure for each."""
        return self[: self._fields.index("value")]


def read(path: Path) -> list[Figure]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = [row for row in csv.reader(file) if row]
    if rows[:1] != [list(Figure._fields)] or any(len(row) != len(rows[0]) for row in rows):
        raise ValueError(f"{path} does not have the columns {','.join(Figure._fields)}")
    return [Figure(*row) for row in rows[1:]]


def merge(path: Path, figures: Iterable[Figure]) -> None:
    """A figure takes the place of one with its subject, or else goes last."""
    earlier = read(path) if path.exists() else []
    latest = {figure.subject(): figure for figure in (*earlier, *figures)}
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([Figure._fields, *latest.values()])


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    try:
        merge(PUBLISHED, [figure for name in sys.argv[1:] for figure in read(Path(name))])
    except (OSError, ValueError) as error:
        sys.exit(f"figures: {error}")
