#!/usr/bin/env bash
# The plugin in a LAMMPS that it does not fit, and beside another that claims pair_style deepmd.
# shellcheck source=tests/package/support.sh
source tests/package/support.sh

# deck STATUS LINE...
deck() {
  printf '%s\n' "include tests/lammps/parts/cell.in" "${@:2}" >"$SCRATCH/deck"
  exits "$1" "$LMP" -in "$SCRATCH/deck" -log none
}
load="plugin load '$PLUGIN'"
water=tests/fixtures/models/water-0.pb
run=$'pair_coeff * *\nrun 0'

# load_altered FROM TO: loads a copy of the plugin with one text in place of another as long.
load_altered() {
  LC_ALL=C sed "s/$1/$2/g" "$PLUGIN" >"$SCRATCH/altered.so"
  deck 1 "plugin load '$SCRATCH/altered.so'" "pair_style dpforce $water"
  shows 'no pair style was added'
  shows "Unrecognized pair style 'dpforce'"
}
load_altered "$RELEASE" "${RELEASE% *} 1999"
shows "compiled for: LAMMPS ${RELEASE% *} 1999, (small|big)big, .*MPI"
shows "loaded into:  LAMMPS $RELEASE, (small|big)big, .*MPI"
load_altered 9build_one 9build_two
shows 'which lacks .*build_two'

deck 0 "$load" "$load" "pair_style deepmd $water" "$run"
shows 'doi:10.1103/PhysRevLett.120.143001'
lacks 'loaded earlier'

cp "$PLUGIN" "$SCRATCH/copy.so"
deck 0 "plugin load '$SCRATCH/copy.so'" "$load"
lacks 'loaded earlier'
# A copy that keeps only the name deepmd stands in for DeePMD-kit.
rival="plugin load '$SCRATCH/copy.so'"$'\nplugin unload pair dpforce'
deck 0 "$rival" "$load"
shows 'WARNING: dpforce: pair_style deepmd belongs to a plugin that was loaded earlier'
deck 0 "$rival" "plugin unload pair deepmd" "$load" "pair_style deepmd $water" "$run"
lacks 'loaded earlier'

refused=tests/fixtures/refused/dipole.pb
deck 1 "$load" "pair_style deepmd $refused"
shows 'set DPFORCE_CLAIM_DEEPMD=0'
deck 1 "$load" "pair_style dpforce $refused"
shows 'dipole'
lacks 'DPFORCE_CLAIM_DEEPMD'

DPFORCE_CLAIM_DEEPMD=0 deck 1 "$load" "pair_style dpforce $water" "$run" "pair_style deepmd $water"
shows '^Loop time'
shows "Unrecognized pair style 'deepmd'"
DPFORCE_CLAIM_DEEPMD=no deck 1 "$load"
shows "DPFORCE_CLAIM_DEEPMD must be 0 or 1, not 'no'"
