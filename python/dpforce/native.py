"""Where the package keeps the tool, the library and the plugin."""

from pathlib import Path

PREFIX = Path(__file__).parent
TOOL = PREFIX / "bin" / "dpforce"
LIBRARY = PREFIX / "lib" / "libdpforce.so"
PLUGIN_FOLDER = PREFIX / "lib" / "dpforce"
