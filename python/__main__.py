"""What a `dpforce` that CMake built runs for the commands that are written in Python."""

from dpforce.cli import main

main()
