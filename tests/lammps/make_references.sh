#!/usr/bin/env bash
# Runs decks in DeePMD-kit's own LAMMPS, and stores what they write in references/.
set -euo pipefail
if (($# < 1)); then
  echo "usage: $0 LMP [DECK...]" >&2
  echo "LMP loads DeePMD-kit 3.2.0's plugin, and the dp, python and mpirun on the PATH go with it." >&2
  exit 2
fi
lmp=$(realpath "$(command -v "$1")")
shift
decks=()
for deck in "$@"; do decks+=("$(realpath "$deck")"); done
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
((${#decks[@]})) || decks=(tests/lammps/decks/*.in tests/lammps/decks/partitions/*.in)

frozen=$(mktemp -d)
trap 'rm -r "$frozen"' EXIT
variables=()
# freeze VARIABLE CHECKPOINT [OPTION...]
freeze() {
  dp --pt freeze -v ERROR -c "$2" -o "$frozen/$1.pth" "${@:3}"
  variables+=(-var "$1" "$frozen/$1.pth")
}
freeze dpa3 tests/fixtures/models/dpa3.pt
freeze dpa2 tests/fixtures/models/dpa2.pt
freeze charged tests/lammps/models/charged.pt
freeze liquid_head tests/fixtures/models/pt-heads.pt --head Liquid

for deck in "${decks[@]}"; do
  [[ $deck != */dpa4c_nve.in ]] || continue # make_dpa4c.py makes that one
  prefix=tests/lammps/references/$(basename "$deck" .in)
  echo "$prefix"
  rm -f "$prefix".txt* "$prefix"-[0-9].txt*
  if [[ $deck == */dpa4_* ]]; then
    python tests/lammps/run_with_deeppot.py "$deck" "$prefix.txt"
    continue
  elif [[ $deck == */partitions/* ]]; then
    command=(mpirun -n 3 "$lmp" -partition 3x1 -pscreen none -var prefix "$prefix")
  else
    command=("$lmp" -var out "$prefix.txt")
  fi
  "${command[@]}" "${variables[@]}" -in "$deck" -log none -nocite | { grep ERROR || true; }
done
