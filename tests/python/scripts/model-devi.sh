#!/usr/bin/env bash
# Each run appends to the file.
dpforce model-devi -m models/water-?.pb -s ./data/plain/ -f 10
dpforce model-devi -m models/water-?.pb -s plain.hdf5 --real_error --relative 1
dpforce model-devi -m models/water-[01].pb -s data/clusters --atomic
dpforce model-devi -m models/dpa[23].pt -s mixed
dpforce model-devi -m models/fparam-aparam.pb -s parameters --real_error
dpforce model-devi -m models/water-?.pb -s singles --real_error --relative_v 0.5
cat model_devi.out
