"""Turns contacts.dump into the DeePMD-kit system data/contacts."""

from pathlib import Path

import numpy as np

HEADER_LINES = 8


def main() -> None:
    texts = Path("contacts.dump").read_text().split("ITEM: TIMESTEP\n")[1:]
    frames = [text.splitlines() for text in texts]
    atoms = np.array([np.loadtxt(lines[HEADER_LINES:]) for lines in frames])
    boxes = np.array([np.diag(np.diff(np.loadtxt(lines[4:7]))[:, 0]) for lines in frames])

    system = Path("data/contacts")
    (system / "set.000").mkdir(parents=True, exist_ok=True)
    (system / "type_map.raw").write_text("O\nH\n")
    np.savetxt(system / "type.raw", atoms[0, :, 0] - 1, fmt="%d")
    np.save(system / "set.000/energy.npy", atoms[:, :, 7].sum(axis=1))
    for name, values in (("box", boxes), ("coord", atoms[:, :, 1:4]), ("force", atoms[:, :, 4:7])):
        np.save(system / f"set.000/{name}.npy", values.reshape(len(frames), -1))


if __name__ == "__main__":
    main()
