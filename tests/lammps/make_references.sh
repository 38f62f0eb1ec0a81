#!/usr/bin/env bash
# Runs decks in DeePMD-kit's own LAMMPS, and stores what they write in references/.
set -euo pipefail
if (($# < 1)); then
  echo "usage: $0 LMP [DECK...]" >&2
  echo "LMP loads DeePMD-kit 3.2.0's plugin, and the mpirun on the PATH is of its MPI." >&2
  exit 2
fi
lmp=$(realpath "$(command -v "$1")")
shift
decks=()
for deck in "$@"; do decks+=("$(realpath "$deck")"); done
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
((${#decks[@]})) || decks=(tests/lammps/decks/*.in tests/lammps/decks/partitions/*.in)

for deck in "${decks[@]}"; do
  prefix=tests/lammps/references/$(basename "$deck" .in)
  echo "$prefix"
  rm -f "$prefix".txt* "$prefix"-[0-9].txt*
  if [[ $deck == */partitions/* ]]; then
    command=(mpirun -n 3 "$lmp" -partition 3x1 -pscreen none -var prefix "$prefix")
  else
    command=("$lmp" -var out "$prefix.txt")
  fi
  "${command[@]}" -in "$deck" -log none -nocite | { grep ERROR || true; }
done
