#!/usr/bin/env bash
# Runs every deck in examples/ for a few steps.
# shellcheck source=tests/package/support.sh
source tests/package/support.sh

declare -A writes=([in.rdf]=rdf.out [in.deviation]=model_devi.out [in.integration]=integrand.out
  [in.flux]=correlation.out [in.infrared]=spectrum.out
  [in.prepare]=water.data [in.contacts]=contacts.dump)
root=$PWD
shopt -s globstar failglob
for path in examples/**/in.*; do
  echo "$path"
  rm -rf "$SCRATCH/examples"
  cp -r "$root/examples" "$SCRATCH"
  cd "$SCRATCH/${path%/*}"
  deck=${path##*/}
  result=${writes[$deck]:-log.lammps}
  rm -f "$result"
  run=("$LMP" -in "$deck" -var plugin "$PLUGIN" -var steps 20)
  case $deck in
    in.contacts) cp ../water.pb first.pb ;;
    in.compare) # dpforce in double stands in for DeePMD-kit
      exits 1 "${run[@]}"
      shows '^Set DPFORCE_CLAIM_DEEPMD=0'
      run=(env DPFORCE_CLAIM_DEEPMD=0 DPFORCE_PRECISION=double "${run[@]}" -var peer dpforce
        -var dpforce_keywords 'precision mixed')
      ;;
  esac
  exits 0 "${run[@]}"
  [[ -s $result ]] || fail "$path wrote no $result"
  cat "$result" >>"$output"
  shows '^dpforce model: '
  shows '^Total wall time'
  lacks 'WARNING|\<nan\>'
  [[ $deck != in.dpa3 ]] || shows '^dpforce model: water-dpa3.pt \(dpa3, '
  [[ $deck != in.compare ]] || shows 'largest force difference +[1-9]\.[0-9]e-0[5-7] '
done
