#!/usr/bin/env bash
# Fuzzes the reader of one format under AddressSanitizer and UBSan, seeded with the fixtures.
#
#     tests/fuzz/fuzz.sh pb|pth|pt2|pt SECONDS [libFuzzer's options]
#
# It needs clang and its libFuzzer, and the packages of `./run build`. The corpus and any findings stay
# in build/fuzz, or in $FUZZ_FOLDER. A finding is a model file. $FUZZ_SEEDS, such as "dpa4*", picks the
# fixtures by name.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
format=${1:?give a format: pb, pth, pt2 or pt} seconds=${2:?give a number of seconds}
folder=${FUZZ_FOLDER:-build/fuzz}
shift 2

flags="-O2 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
cmake -S . -B "$folder" -G Ninja -D CMAKE_C_COMPILER=clang -D CMAKE_BUILD_TYPE=None \
  -D "CMAKE_C_FLAGS=$flags" -D DPFORCE_CUDA=off -D DPFORCE_PLUGIN=off -D DPFORCE_TESTS=off
cmake --build "$folder" --target fuzz_model

corpus=$folder/corpus-$format
mkdir -p "$corpus"
find tests/fixtures/{linear,models,refused,tensors} -name "${FUZZ_SEEDS:-*}.$format" -exec cp -t "$corpus" {} +
"$folder/bin/fuzz_model" "$corpus" -max_total_time="$seconds" -max_len=1000000 -timeout=60 \
  -artifact_prefix="$folder/" "$@"
