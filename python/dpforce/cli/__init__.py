"""The `dpforce` command. The C tool has the help, and the commands that need no Python."""

import importlib
import os
import sys
import warnings
from typing import NoReturn

from ..native import TOOL

MODULE_OF_COMMAND = {"test": "accuracy", "model-devi": "model_devi", "label": "label"}


def _fail(status: int, message: object) -> NoReturn:
    print(f"dpforce: {message}", file=sys.stderr)
    sys.exit(status)


def main() -> NoReturn:
    module = MODULE_OF_COMMAND.get(sys.argv[1] if len(sys.argv) > 1 else "")
    if not module:
        os.execv(TOOL, ["dpforce", *sys.argv[1:]])
    warnings.formatwarning = lambda message, *_, **__: f"dpforce: warning: {message}\n"
    try:
        importlib.import_module(f".{module}", __name__).run(sys.argv[2:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        _fail(130, "interrupted")
    except BrokenPipeError:
        os._exit(1)  # with no attempt to flush
    except ModuleNotFoundError as error:
        package = (error.name or "").split(".")[0].replace("yaml", "pyyaml")
        _fail(1, f"this needs a Python package: {sys.executable} -m pip install {package}")
    except (OSError, ValueError, RuntimeError, MemoryError) as error:
        _fail(1, str(error) or "out of memory")
    sys.exit(0)
