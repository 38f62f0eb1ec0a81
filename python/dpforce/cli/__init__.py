"""The `dpforce` command. The C tool has the help, and the commands that need no Python."""

import os
import sys
from typing import NoReturn

from ..native import TOOL


def main() -> NoReturn:
    os.execv(TOOL, ["dpforce", *sys.argv[1:]])
