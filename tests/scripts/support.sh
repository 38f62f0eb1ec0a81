# shellcheck shell=bash
# shellcheck source=tests/package/support.sh
source tests/package/support.sh
mkdir "$SCRATCH/path"
PATH=$SCRATCH/path:${CMAKE%/*}:$PATH

# program FILE LINE...: writes a shell script.
program() {
  mkdir -p "${1%/*}"
  printf '%s\n' '#!/bin/sh' "${@:2}" >"$1"
  chmod +x "$1"
}

# stand_in NAME LINE...: the same, first on the path.
stand_in() { program "$SCRATCH/path/$1" "${@:2}"; }
