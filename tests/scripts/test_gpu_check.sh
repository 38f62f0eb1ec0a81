#!/usr/bin/env bash
# The GPU check, on a stand-in build that has moved.
# shellcheck disable=SC2016 # the stand-ins and CMake expand these
# shellcheck source=tests/scripts/support.sh
source tests/scripts/support.sh
unset DPFORCE_TEST_CASES LAMMPS_EXECUTABLE MPIEXEC_EXECUTABLE
project=$SCRATCH/project
build="$SCRATCH/moved & built"

mkdir -p "$project/tests/nested"
echo 'cmake_minimum_required(VERSION 3.24)
project(stand_in NONE)
enable_testing()
add_subdirectory(tests)' >"$project/CMakeLists.txt"
echo 'add_subdirectory(nested)' >"$project/tests/CMakeLists.txt"
echo 'function(add name label)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS ${label})
endfunction()
add(lib.cell.gpu.double gpu ${PROJECT_BINARY_DIR}/bin/test_cell)
add(lib.cell.cpu.double cpu false)
add(lib.own_models.gpu.double gpu false)
add(lammps.launches.gpu.double gpu ${LAMMPS_EXECUTABLE} -s ranks)' \
  >"$project/tests/nested/CMakeLists.txt"
exits 0 "$CMAKE" -S "$project" -B "$project/build" -D LAMMPS_EXECUTABLE="$project/lmp"
mv "$project/build" "$build"
for name in forms tensors fparam_gradients dpa4 dpa4c active_types cell device_arrays engine faults \
  formatter graph_ops graph_runs sizes batch; do
  program "$build/bin/test_$name" 'test -d tests/fixtures'
done
program "$SCRATCH/lammps/lmp" 'echo "lmp $*"'
# sanitizer_says TEXT: a compute-sanitizer that prints this and runs the program.
sanitizer_says() {
  stand_in compute-sanitizer "echo '========= $1'" 'while [ "${1#--}" != "$1" ]; do shift 2; done' \
    'exec "$@"'
}
check() { exits "$1" tests/gpu/check.sh "$build" "${@:2}"; }

stand_in nvidia-smi 'echo No devices were found'
check 1
shows 'there is no GPU'
stand_in nvidia-smi 'echo "GPU 0: stand-in"'
sanitizer_says 'ERROR SUMMARY: 0 errors'
check 1
shows 'Set LAMMPS_EXECUTABLE'
check 1 lib memchek
shows "starts with 'memchek'"

LAMMPS_EXECUTABLE=$SCRATCH/lammps/lmp check 0 -- -V
for part in lib lammps memcheck initcheck racecheck; do shows " $part\..*Passed"; done
shows 'lmp -s ranks -x old_driver'
check 0 lib racecheck.cell
shows 'out of 3$'
DPFORCE_TEST_CASES=somewhere check 8 lib

sanitizer_says 'RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)'
check 8 racecheck.cell
sanitizer_says 'ERROR SUMMARY: 0 errors'
program "$build/bin/test_cell" 'exit 77'
check 8 lib
check 8 memcheck.cell
