#!/usr/bin/env bash
# Which cards a build is for, by toolkit and machine.
# shellcheck source=tests/scripts/support.sh
source tests/scripts/support.sh

toolkit_knows() { stand_in nvcc "printf 'sm_%s\n' $*"; }
cards_are() { stand_in nvidia-smi "printf '%s\n' $*"; }
# chooses ARCHITECTURES OPTION...
chooses() {
  exits 0 "$CMAKE" -D CUDAToolkit_NVCC_EXECUTABLE=nvcc "${@:2}" -P cuda/architectures.cmake
  shows "CUDA architectures: $1\$"
}
native=-DDPFORCE_NATIVE=on

toolkit_knows 75 80 86 89 90 100 120 121
cards_are 9.0
chooses '75-real;80-real;90-real;100-real;120'
chooses 'only 90-real' $native
chooses 'only 75-virtual' $native -D wanted_architectures=75-virtual
cards_are 8.6 12.1 8.0
chooses 'only 80-real;120-real' $native
cards_are 7.0
chooses 'only 90-real' $native
shows 'cannot use the sm_70 card'

toolkit_knows 60 70 75 80 86 90
chooses '70-real;75-real;80-real;90'
chooses 'only 70-real' $native
cards_are 12.0
chooses 'only 90-virtual' $native
stand_in nvidia-smi 'echo Driver/library version mismatch: 580.1' 'exit 18'
chooses 'only 90-real' $native
