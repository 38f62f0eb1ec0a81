#!/usr/bin/env bash
# Installs dpforce with pip in a new virtual environment, and uses it with no variable set.
# It compiles everything and fetches LAMMPS, so ctest does not run it.
#
# usage, from the repository's root: tests/package/check_pip.sh [PIP_INSTALL_ARG...]
#   The arguments name what to install: the clone by default, or a git URL or a wheel.
#   LAMMPS=VERSION  installs that LAMMPS from PyPI first
#   PEER=FOLDER     an environment with deepmd-kit[lmp], whose packages are then put beside dpforce
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
# shellcheck source=tests/package/support.sh
source tests/package/support.sh
bin=$SCRATCH/env/bin
energy=-466.298504

exits 0 python3 -m venv "$SCRATCH/env"
[[ -z ${LAMMPS:-} ]] || exits 0 "$bin/pip" install "lammps==$LAMMPS"
exits 0 "$bin/pip" install "${@:-.}"
exits 0 "$bin/pip" show lammps
shows "^Version: ${LAMMPS:-}"
site=$("$bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')

cp -r examples/water "$SCRATCH"
cd "$SCRATCH/water"
as_user() { env -i PATH="$bin:/usr/bin:/bin" HOME="$SCRATCH" "$@"; }

exits 0 as_user dpforce info water.pb
shows se_e2_a

for file in bin/dpforce lib/libdpforce.so lib/dpforce/dpforceplugin.so \
  lib/deepmd_c/libdeepmd_c.so; do
  exits 0 as_user ldd "$site/dpforce/$file"
  sed -i -E "\#=> $site/#d; /linux-vdso|ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/d" "$output"
  lacks .
done

# As ASE does it: with no screen, so that only the log tells who ran.
cat >from_python.py <<'END'
import lammps.executable
lmp = lammps.lammps(cmdargs=["-screen", "none", "-log", "python.log", "-var", "steps", "10"])
lmp.file("in.nve")
lmp.close()
print(open("python.log").read())
END
runs_dpforce() {
  exits 0 as_user "$@"
  shows '^dpforce model: water.pb'
  shows '^Loop time .* for 10 steps'
}
runs_dpforce lmp -in in.nve -var steps 10
runs_dpforce python from_python.py

# With NumPy alone, and then with the extra. The energy is DeePMD-kit 3.2.0's.
mkdir molecule
echo 0 1 1 >molecule/type.raw
echo 0 0 0 0.96 0 0 -0.24 0.9 0 >molecule/coord.raw
touch molecule/nopbc
exits 0 as_user dpforce label -m water.pb -s molecule -o labeled
exits 0 as_user python -c 'import numpy; print(*numpy.load("labeled/set.000/energy.npy"))'
shows "^$energy"
exits 1 as_user dpforce label -m water.pb -s molecule -o labeled.xyz
shows 'pip install ase$'
exits 0 "$bin/pip" install 'dpforce[all]'
exits 0 as_user dpforce test -m water.pb -s labeled --plot parity.png
exits 0 as_user python -c 'import dpdata, dpforce.calculator
system = dpdata.System("molecule", "deepmd/raw", type_map=["O", "H"])
print(*system.predict("water.pb", driver="dpforce")["energies"],
    dpforce.calculator.DP("water.pb").get_potential_energy(*system.to("ase/structure")))'
shows "^${energy}[0-9]* $energy"

if [[ ${PEER:-} ]]; then
  "$PEER/bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))' >"$site/peer.pth"
  runs_dpforce lmp -in in.nve -var steps 10
  runs_dpforce python from_python.py
  # Without its entry point, dpforce is surely loaded after DeePMD-kit.
  rm "$site"/dpforce-*.dist-info/entry_points.txt
  runs_dpforce lmp -in in.nve -var steps 10 -var plugin "$site/dpforce/lib/dpforce/dpforceplugin.so"
  runs_dpforce LAMMPS_PLUGIN_PATH="$site/dpforce/lib/dpforce" LD_LIBRARY_PATH="$bin/../lib" \
    python from_python.py
  exits 0 as_user LAMMPS_PLUGIN_PATH="$site/dpforce/lib/dpforce" DPFORCE_CLAIM_DEEPMD=0 \
    lmp -in in.nve -var steps 1
  shows 'Summary of lammps deepmd module'
  lacks '^dpforce model'
fi
echo "pip's install works."
