#!/usr/bin/env bash
# The check that kernels wait for earlier ones, on the sources and on one that does not.
# shellcheck source=tests/scripts/support.sh
source tests/scripts/support.sh

exits 0 tests/check_kernels.sh
mkdir -p "$SCRATCH/copy/cuda"
printf '%s\n' '__global__ void waits() { await_earlier_kernels(); }' \
  '__global__ void hurries(int *out) {' '  *out = 1;' '}' >"$SCRATCH/copy/cuda/new.cu"
exits 1 tests/check_kernels.sh "$SCRATCH/copy"
shows 'new.cu:2: this kernel must call'
