#!/usr/bin/env bash
# The errors and the files of details, for each kind of DeePMD-kit's data.
dpforce test -m models/water-0.pb -f list -d details
cat details.{e,e_peratom}.out
head -3 details.{f,v,v_peratom,s}.out
dpforce test -m models/water-0.pb -s plain.hdf5 -n 2 --shuffle-test -r 3
dpforce test -m models/water-0.pb -s data/plain -n 1 --atomic
dpforce test -m models/pth-dpa1.pth -s mixed
dpforce test -m models/fparam-aparam.pb --train-data input.json | grep -v 'testing system'
