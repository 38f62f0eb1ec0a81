#!/usr/bin/env bash
# The check of the folders' order, on the sources and on copies with one wrong include.
# shellcheck source=tests/scripts/support.sh
source tests/scripts/support.sh

# with_include FILE HEADER
with_include() {
  rm -rf "$SCRATCH/copy"
  mkdir "$SCRATCH/copy"
  cp -r lib cuda plugin "$SCRATCH/copy"
  mkdir -p "$SCRATCH/copy/${1%/*}"
  echo "#include \"$2\"" >>"$SCRATCH/copy/$1"
  exits 1 tests/check_includes.sh "$SCRATCH/copy"
}

exits 0 tests/check_includes.sh
with_include lib/src/base/pool.c model/model.h
shows 'pool.c may not include lib/src/model/model.h'
with_include cuda/backend.cu cpu/settings.h
shows 'backend.cu may not include lib/src/cpu/settings.h'
with_include plugin/support/text.c buffer.h
shows 'text.c must name buffer.h by its folder'
with_include lib/src/base/portable.h base/pool.h
shows 'form a circle'
with_include lib/src/new/file.c base/pool.h
shows 'its folder has no place'
