#!/usr/bin/env bash
# Holds the order of the source folders. A file may include from its own folder and from those
# before it, names each header with its folder, and takes part in no circle.
# usage: check_includes.sh [ROOT]
set -euo pipefail
cd "${1:-$(dirname "${BASH_SOURCE[0]}")/..}"

shared=(lib/src/{base,formulas,model,graph,graph/models,backend})
readers=(lib/src/readers/{common,tensorflow,pytorch/container,pytorch/modules,pytorch} lib/src/readers)
host=(lib/src/{host,reference,tables})
cpu=(lib/src/cpu/{simd,local,graph} lib/src/cpu)
cuda=(cuda/{runtime,gemm,mesh,frame,local/descriptor,local,local/streamed_net,graph,graph/equivariant} cuda)
plugin=(plugin/{support,loading,setup,output,trials,partitions} plugin plugin/tensors)

status=0
edges=()
complain() {
  echo "$1" >&2
  status=1
}

# check_file FILE ROOTS ALLOWED: the last two are lists of folders.
check_file() {
  local file=$1 name root header
  while read -r name; do
    header=
    for root in $2; do [[ ! -f $root/$name ]] || header=$root/$name; done
    if [[ $header ]]; then
      edges+=("$header $file")
      [[ " $3 " == *" ${header%/*} "* ]] || complain "$file may not include $header"
    elif [[ -f ${file%/*}/$name ]]; then
      complain "$file must name $name by its folder"
    fi
  done < <(sed -n 's/^ *# *include "\([^"]*\)".*/\1/p' "$file")
}

# check_tree TREE ROOTS FOLDER...: ROOTS are the compiler's include path.
check_tree() {
  local tree=$1 roots=$2 order=" ${*:3} " file folder
  while read -r file; do
    folder=${file%/*}
    if [[ $order == *" $folder "* ]]; then
      check_file "$file" "$roots" "${order%%" $folder "*} $folder"
    else
      complain "$file: its folder has no place in ${BASH_SOURCE[0]}"
    fi
  done < <(find "$tree" -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')
}

check_tree lib/src lib/src "${shared[@]}" "${readers[@]}" "${host[@]}" "${cpu[@]}" lib/src/api
check_tree cuda "lib/src cuda" "${shared[@]}" lib/src/tables "${cuda[@]}"
check_tree plugin plugin "${plugin[@]}"
printf '%s\n' "${edges[@]}" | tsort >/dev/null || complain "those includes form a circle"
exit "$status"
