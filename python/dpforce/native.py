"""Where the wheel keeps the tool, the library and the plugin."""

import os
import sys
from pathlib import Path
from typing import NoReturn

PREFIX = Path(__file__).parent


def plugin_folder() -> str:
    return str(PREFIX / "lib" / "dpforce")


def run_tool() -> NoReturn:
    os.execv(PREFIX / "bin" / "dpforce", ["dpforce", *sys.argv[1:]])
