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

deck 0 "$load" "pair_style deepmd $water" "$load" "$run"
shows 'doi:10.1103/PhysRevLett.120.143001'
lacks 'loaded earlier'

# A copy with another banner, which keeps only the name deepmd, stands in for DeePMD-kit.
mkdir "$SCRATCH/rival" "$SCRATCH/ours"
LC_ALL=C sed 's/found by dpforce/found by a rival/g' "$PLUGIN" >"$SCRATCH/rival/rivalplugin.so"
ln -s "$PLUGIN" "$SCRATCH/ours/dpforceplugin.so"
rival="plugin load '$SCRATCH/rival/rivalplugin.so'"$'\nplugin unload pair dpforce'
ours_ran() {
  shows 'found by dpforce'
  lacks 'found by a rival|WARNING: (Overriding|dpforce: pair_style)'
}
deck 0 "$rival" "$load" "pair_style deepmd $water" "$run"
ours_ran
LAMMPS_PLUGIN_PATH=$SCRATCH/rival:$SCRATCH/ours deck 0 "pair_style deepmd $water" "$run" clear \
  "include tests/lammps/parts/cell.in" "pair_style deepmd $water" "$run"
ours_ran
deck 0 "$rival" "plugin unload pair deepmd" "$load" "pair_style deepmd $water" "$run"
ours_ran
deck 0 "$rival" "pair_style deepmd $water" "$load" "$run"
shows 'WARNING: dpforce: pair_style deepmd is in use'
shows 'found by a rival'

# shellcheck disable=SC2016 # LAMMPS expands it
energy='print "energy $(pe:%.17g)"'
deck 0 "$load" "pair_style deepmd $water" "$run" "$energy"
plain=$(grep '^energy ' "$output")
deck 0 "$rival" "$load" "pair_style deepmd/kk $water" "$run" "$energy"
ours_ran
shows "^$plain\$"

refused=tests/fixtures/refused/dos.pb
deck 1 "$load" "pair_style deepmd $refused"
shows 'set DPFORCE_CLAIM_DEEPMD=0'
deck 1 "$load" "pair_style dpforce $refused"
shows "'dos' model"
lacks 'DPFORCE_CLAIM_DEEPMD'

DPFORCE_CLAIM_DEEPMD=0 deck 1 "$load" "pair_style dpforce $water" "$run" "pair_style deepmd $water"
shows '^Loop time'
shows "Unrecognized pair style 'deepmd'"
DPFORCE_CLAIM_DEEPMD=no deck 1 "$load"
shows "DPFORCE_CLAIM_DEEPMD must be 0 or 1, not 'no'"
