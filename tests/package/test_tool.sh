#!/usr/bin/env bash
# The dpforce program.
# shellcheck source=tests/package/support.sh
source tests/package/support.sh
water=examples/water/water.pb
models=tests/fixtures/models

exits 0 "$TOOL" --help
shows '^usage: dpforce info'
exits 0 "$TOOL" --version
shows "^dpforce $VERSION\$"
for wrong in '' info "frob $water" "info $water $water" "info --frob $water" \
  "check --json $water" "info --elements O $water" "check --elements O,He $water"; do
  # shellcheck disable=SC2086 # each case is several words
  exits 2 "$TOOL" $wrong
  shows 'dpforce: '
done

# The values are those of examples/water/training.json.
exits 0 "$TOOL" info "$water"
for line in 'supported +yes' 'kind +se_e2_a' 'elements +O H' 'precision +float64' \
  'descriptor se_e2_a, rcut 6, rcut_smth 0.5, sel 46 92'; do
  shows "^$line\$"
done
exits 0 "$TOOL" info "$water" --json
shows '^\{"supported": true, "kind": "se_e2_a", .*"elements": \["O", "H"\], .*"sel": \[46, 92\].*\}$'
exits 0 "$TOOL" info "$models/pth-float32.pth"
shows '^precision +float32$'
exits 0 "$TOOL" info "$models/hybrid-attention.pb"
shows '^descriptor se_atten.*, sel [0-9]+, attention_layers [1-9]$'
shows '^descriptor se_e[23].*, sel [0-9]+ [0-9]+$'
exits 0 "$TOOL" info "$models/dpa3-charge.pt2"
for line in 'kind +dpa3' 'charge_spin yes' 'default_charge_spin 1 2' \
  'descriptor edges, rcut 4.5, rcut_smth 3.9, sel 44' \
  'descriptor angles, rcut 3, rcut_smth 2.6, sel 20'; do
  shows "^$line\$"
done

for command in info check; do
  exits 2 "$TOOL" "$command" --head Gas "$models/pt-heads.pt"
  shows "no head 'Gas'; its heads are Solid Liquid; give --head NAME"
  DPFORCE_HEAD=Gas exits 2 "$TOOL" "$command" "$models/pt-heads.pt"
  DPFORCE_HEAD=Gas exits 0 "$TOOL" "$command" --head melt "$models/pt-heads.pt"
done

cp tests/fixtures/refused/dos.pb "$SCRATCH/"$'\xff"'.pb
exits 1 "$TOOL" info --json "$SCRATCH/"$'\xff"'.pb
shows '^\{"supported": false, "reason": ".*/\?\\"\.pb: .*dos.*"\}$'
for command in info check; do
  exits 1 "$TOOL" "$command" "$SCRATCH/absent.pb"
  shows '^dpforce: .*absent.pb: .*No such file'
done
mkdir "$SCRATCH/model.savedmodel"
touch "$SCRATCH/model.savedmodel/saved_model.pb"
exits 1 "$TOOL" info "$SCRATCH/model.savedmodel"
shows '^reason .* a SavedModel, .* that it was made from'
# shellcheck disable=SC2016 # the inner shell expands these
exits 1 bash -c '"$0" info "$1" >/dev/full' "$TOOL" "$water"
shows 'could not be written'

exits 0 "$TOOL" check "$models/fparam-aparam.pb"
shows '^double +[1-9]\.[0-9]e-(09|1.) .* ok .* CPU'
shows '^mixed +[1-9]\.[0-9]e-0[5-8] .* ok .* CPU'
shows '^(No GPU was checked|mixed .* ok .* GPU)'
for model in dpa2.pt dpa2-graph.pt2 dpa3-charge.pt2 dpa3-charge-in-fparam.pt dpa4c.pt \
  dpa4c-charge.pt2; do
  exits 0 "$TOOL" check "$models/$model"
  shows '^mixed +[1-9]\.[0-9]e-0[5-9] .* ok .* CPU'
done
exits 0 "$TOOL" check --elements H "$models/water-0.pb"
shows 'atoms of H, [0-9.]+ A apart:$'
# Solid krypton's atoms are 4 A apart, and this model's sel has room for them at 2.7 A.
exits 0 "$TOOL" check "$models/krypton.pt"
shows 'atoms of Kr, (3\.[5-9]|4\.0) A apart:$'
tensors=tests/fixtures/tensors
exits 0 "$TOOL" info --json "$tensors/dipole.pb"
shows '"output": "dipole", "sel_type": \["O"\]'
exits 0 "$TOOL" check "$tensors/polar.pb"
shows '^double +[1-9]\.[0-9]e-(09|1.) .* ok .* CPU'
lacks '^mixed'
# The values are those of make_tensors.py.
exits 0 "$TOOL" info "$tensors/dplr.pb"
for line in 'site_types O' 'atom_charges 6 1' 'site_charges -8 0' 'ewald_beta 0.4' 'ewald_h +1'; do
  shows "^$line\$"
done
exits 0 "$TOOL" check "$tensors/dplr.pb"
shows '^The dipole model:$'
exits 1 "$TOOL" check "$models/pth-steep.pth"
shows ' FAILED '
DPFORCE_INSTRUCTIONS=none exits 1 "$TOOL" check "$models/water-0.pb"
shows '^dpforce: device cpu, precision double: .*DPFORCE_INSTRUCTIONS'
