#!/usr/bin/env bash
# What CPack packs, used from a folder that it was not built for.
# shellcheck source=tests/package/support.sh
source tests/package/support.sh
root=$PWD
prefix=$SCRATCH/moved
examples=$prefix/share/dpforce/examples
plugin=$prefix/lib/dpforce/dpforceplugin.so

cd "$SCRATCH"
exits 0 "$CPACK" --config "$BUILD/CPackConfig.cmake" -B packed
tar -xf packed/dpforce-"$VERSION"-*.tar.gz
mv dpforce-"$VERSION"-* "$prefix"

exits 1 grep -rlF -e "$BUILD" -e "$root" "$prefix/lib/cmake" "$prefix/lib/pkgconfig"
exits 0 ldd "$prefix/bin/dpforce"
shows "libdpforce.* => $prefix/"
exits 0 "$prefix/bin/dpforce" info "$examples/water/water.pb"
if [[ $PYTHON ]]; then
  exits 1 env PATH="${PYTHON%/*}" "$prefix/bin/dpforce" test -m "$examples/water/water.pb" -s absent
  shows '^dpforce: absent: there is no such file'
fi
exits 1 env PATH=/absent "$prefix/bin/dpforce" test
shows 'test needs python3 on the path'
exits 2 "$prefix/bin/dpforce" --head A test
shows 'test must come before its options'

exported() { nm --dynamic --defined-only --format=just-symbols "$1" | sort; }
declared() { grep -oP '^\w.* \**\Kdpf_\w+(?=\()' "$prefix/include/dpforce.h" | sort; }
exits 0 diff <(declared) <(exported "$prefix/lib/libdpforce.so")
stand_in=$prefix/lib/deepmd_c/libdeepmd_c.so
exits 0 diff <(grep -oP '^\w.* \**\KDP_\w+(?=\()' "$root/deepmd_c/deepmd_c.h" | sort) \
  <(exported "$stand_in")
exits 0 ldd "$stand_in"
shows "libdpforce.* => $prefix/"
exits 0 readelf --dynamic "$stand_in"
shows 'soname: \[libdeepmd_c.so\]'

exits 0 "$CMAKE" -S "$examples/c-api" -B with-cmake -D "CMAKE_PREFIX_PATH=$prefix"
exits 0 "$CMAKE" --build with-cmake
read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs dpforce)
exits 0 "$CC" -std=c11 -Wall -Wextra -Wpedantic -Werror "$examples/c-api/molecule.c" "${flags[@]}" \
  "-Wl,-rpath,$prefix/lib" -o with-pkg-config
# ask_for VERSION STATUS: configures the example with that version in its find_package.
ask_for() {
  cp -r "$examples/c-api" "for-$1"
  sed -Ei "s/(find_package\(dpforce) [0-9.]+/\1 $1/" "for-$1/CMakeLists.txt"
  exits "$2" "$CMAKE" -S "for-$1" -B "for-$1/build" -D "CMAKE_PREFIX_PATH=$prefix"
}
ask_for 0.99 1
shows '"0.99"'
ask_for 0.2 0
exits 0 "$CMAKE" --build for-0.2/build
for program in with-cmake/molecule for-0.2/build/molecule ./with-pkg-config; do
  exits 0 "$program" "$examples/water/water.pb"
  # From DeePMD-kit 3.2.0.
  shows '^energy -466.987787 eV$'
  shows '^force +0.07200 +0.25780 '
done

[[ $PLUGIN ]] || exit 0
exits 0 diff <(echo lammpsplugin_init) <(exported "$plugin")
exits 0 readelf --dynamic "$plugin"
lacks 'PATH|NEEDED.*(cu|dpforce|lammps|mpi)'

[[ $LMP ]] || exit 0
cd "$examples/water"
exits 0 "$LMP" -in in.nve -var plugin "$plugin" -var steps 10
shows '^dpforce model: water.pb'
shows '^Loop time .* 10 steps'
