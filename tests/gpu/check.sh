#!/usr/bin/env bash
# Runs the GPU's checks on a finished build, which may have been copied from another machine.
set -euo pipefail
shopt -u patsub_replacement 2>/dev/null || true

usage() {
  cat <<'END'
usage: tests/gpu/check.sh BUILD [PART...] [-- CTEST_OPTION...]

Runs the parts side by side, or all of them if none is named. A skipped test fails.

  lib        the library's GPU tests
  lammps     the pair style's GPU tests
  memcheck, initcheck, racecheck
             small cases under that tool of compute-sanitizer

A part may be any start of a test's name, such as racecheck.forms. `-- -N` lists the tests.
It needs ctest, and builds and installs nothing. If LAMMPS or MPI has moved since the build, set
LAMMPS_EXECUTABLE (with its library beside it) or MPIEXEC_EXECUTABLE.
END
}

fail() {
  echo "gpu-check: $*" >&2
  exit 1
}

cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }

# The tests of a build folder and of those below it, as CMake wrote them for ctest.
tests_in() {
  local folder
  [[ -f $1/CTestTestfile.cmake ]] || fail "$1/CTestTestfile.cmake is missing"
  sed '/^subdirs(/d' "$1/CTestTestfile.cmake"
  while read -r folder; do
    tests_in "$1/$folder"
  done < <(sed -n 's/^subdirs("\(.*\)")$/\1/p' "$1/CTestTestfile.cmake")
}

# relocate VARIABLE OLD NEW: makes the paths in $tests that start with OLD start with NEW.
relocate() {
  printf 'set(%s [==[%s]==])\n' "$1" "$3"
  [[ $2 ]] || return 0
  tests=${tests//"\"$2\""/"\"\${$1}\""}
  tests=${tests//"\"$2/"/"\"\${$1}/"}
}

write_tests() {
  local tests built_in
  tests=$(tests_in "$build/tests")
  built_in=$(cached CMAKE_CACHEFILE_DIR)
  tests=${tests//' SKIP_RETURN_CODE "77"'/}
  if [[ ! $built_in -ef $build ]]; then
    # This case has its stand-in driver's path compiled in. It needs no card, and ctest runs it.
    tests=${tests//'"-s" "ranks"'/'"-s" "ranks" "-x" "old_driver"'}
  fi
  relocate lmp "$(cached LAMMPS_EXECUTABLE)" "$lmp"
  relocate mpiexec "$(cached MPIEXEC_EXECUTABLE)" "$mpiexec"
  relocate build "$built_in" "$build"
  relocate source "$(cached CMAKE_HOME_DIRECTORY)" "$root"
  echo "$tests"
  cat "$root/tests/gpu/sanitizer_cases.cmake"
}

check_part() {
  local names
  names=$("${ctest[@]}" -N -R "^($1)" | sed -n 's/^ *Test *#[0-9]*: //p')
  [[ $names ]] || fail "this build has no GPU test whose name starts with '$1'"
  if grep -Eq '^(mem|init|race)check' <<<"$names"; then
    command -v compute-sanitizer >/dev/null || fail "$1 needs compute-sanitizer on the path"
  fi
  if grep -q '^lammps' <<<"$names"; then
    [[ -x $lmp ]] || fail "$1 needs LAMMPS, which is not at $lmp. Set LAMMPS_EXECUTABLE."
  fi
}

case ${1:-} in
  -h | --help) usage && exit ;;
  '' | -*) usage >&2 && exit 2 ;;
esac
[[ -f $1/CMakeCache.txt ]] || fail "$1 is not a build folder: it has no CMakeCache.txt"
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$(realpath "$1")
shift
parts=()
while (($#)) && [[ $1 != -- ]]; do
  parts+=("$1")
  shift
done
shift || true
((${#parts[@]})) || parts=(lib lammps memcheck initcheck racecheck)

cards=$(nvidia-smi -L 2>&1) || fail "there is no GPU: $cards"
grep '^GPU' <<<"$cards" || fail "there is no GPU: $cards"

lmp=$(cached LAMMPS_EXECUTABLE)
if [[ ${LAMMPS_EXECUTABLE:-} ]]; then
  lmp=$(realpath -m "$LAMMPS_EXECUTABLE")
  export LD_LIBRARY_PATH=${lmp%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
mpiexec=${MPIEXEC_EXECUTABLE:-$(cached MPIEXEC_EXECUTABLE)}

mkdir -p "$build/gpu-check"
write_tests >"$build/gpu-check/CTestTestfile.cmake"
ctest=(ctest --test-dir "$build/gpu-check" -L '^gpu$')
[[ ${DPFORCE_TEST_CASES:-} ]] || ctest+=(-E '\.own_models\.')
for part in "${parts[@]}"; do check_part "$part"; done
exec "${ctest[@]}" -R "^($(IFS='|' && echo "${parts[*]}"))" -j "$(nproc)" --timeout 600 \
  --no-tests=error --output-on-failure "$@"
