#!/usr/bin/env bash
# A kernel may be launched while earlier ones still run, so each must wait for them itself.
# usage: check_kernels.sh [ROOT]
set -euo pipefail
cd "${1:-$(dirname "${BASH_SOURCE[0]}")/..}"

# shellcheck disable=SC2016 # awk expands these
find cuda \( -name '*.cu' -o -name '*.cuh' \) -exec awk '
  /^__global__/ { kernel = FILENAME ":" FNR }
  /await_earlier_kernels\(|item_count_after_waiting\(/ { kernel = "" }
  /^(__global__.*)?}$/ && kernel {
    print kernel ": this kernel must call await_earlier_kernels()"
    kernel = ""
    status = 1
  }
  END { exit status }' {} + >&2
