#!/usr/bin/env bash
# The errors and the files of details, for dipoles and polarizabilities. In polar/a, only the atoms
# of sel_type have a dipole's label.
printf 'polar/a\npolar/b\n' >systems
for model in dipole polar; do
  dpforce test -m tensors/$model.pb -f systems -d $model-sums
  dpforce test -m tensors/$model.pb -f systems -d $model-atoms -n 1 --atomic
  head -2 $model-{sums,atoms}.out{,.1}
done
