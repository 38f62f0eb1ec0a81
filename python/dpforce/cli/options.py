"""The options that the commands share, and the models and systems that those name."""

import argparse
import math
import os
from collections.abc import Sequence

from .. import c_api
from ..data import Reading, System, find_systems
from ..model import Model, choose_settings

MODEL_SUFFIXES = (".pb", ".pth", ".pt2", ".pt")


def count(word: str) -> int:
    if not word.isdigit():
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number of 0 or more")
    return int(word)


def level(word: str) -> float:
    if not 0 <= float(word) < math.inf:
        raise argparse.ArgumentTypeError(f"{word!r} is not a number of 0 or more")
    return float(word)


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(prog=f"dpforce {command}", description=description)
        data = self.add_argument_group("data")
        self.sources = data.add_mutually_exclusive_group()
        self.sources.add_argument(
            "-s",
            "--system",
            nargs="+",
            action="extend",
            metavar="PATH",
            help="DeePMD-kit's data, searched recursively, or a file that ASE or dpdata reads "
            "(default: .)",
        )
        data.add_argument("--format", help="ASE's or dpdata's name for it, such as cp2k/output")
        data.add_argument(
            "--type-map",
            nargs="+",
            default=[],
            metavar="ELEMENT",
            help="each type's element, for data or a model that names none",
        )
        model = self.add_argument_group("running the model")
        model.add_argument("--head", "--model-branch", help="of a multi-task checkpoint")
        model.add_argument("--device", choices=c_api.DEVICES)
        model.add_argument("--precision", choices=c_api.PRECISIONS)
        model.add_argument("--gpu", type=count, default=0, metavar="N", help="which GPU")
        model.add_argument("--threads", type=count, default=0, metavar="N", help="on the CPU")

    def add_model(self) -> None:
        self.add_argument("-m", "--model", default="frozen_model", help="(default: frozen_model.*)")

    def load_model(self, path: str, options: argparse.Namespace) -> Model:
        """The path may lack its suffix."""
        whole = [path + suffix for suffix in MODEL_SUFFIXES if os.path.exists(path + suffix)]
        if whole and not os.path.isfile(path):
            if len(whole) > 1:
                self.error(f"{path} could be {' or '.join(whole)}")
            path = whole[0]
        settings = choose_settings(
            options.head, options.device, options.precision, options.gpu, options.threads
        )
        try:
            return Model(path, settings)
        except ValueError as error:  # the only argument that can be wrong is the head
            self.exit(2, f"dpforce: {error}; give --head NAME\n")


def systems_at(
    paths: Sequence[str] | None, options: argparse.Namespace, reading: Reading
) -> list[System]:
    return [
        system for path in paths or ["."] for system in find_systems(path, options.format, reading)
    ]
