# shellcheck shell=bash
# What the scripts here share. They run from the repository's root, and CMakeLists.txt gives them
# the environment that they read.
set -euo pipefail

rm -rf "${SCRATCH:?}"
mkdir -p "$SCRATCH"
output=$SCRATCH/output

fail() {
  cat "$output"
  echo "FAILED at line ${BASH_LINENO[-2]}: $1"
  exit 1
}

# exits STATUS COMMAND...: runs the command, and keeps its output for the checks that follow.
exits() {
  local expected=$1 status=0
  shift
  "$@" >"$output" 2>&1 || status=$?
  ((status == expected)) || fail "status $status, not $expected, from $*"
}

# These take an extended regular expression.
shows() { grep -Eq -- "$1" "$output" || fail "no line matches $1"; }
lacks() { ! grep -Eq -- "$1" "$output" || fail "a line matches $1"; }
