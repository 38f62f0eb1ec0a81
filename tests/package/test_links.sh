#!/usr/bin/env bash
# Each link of the installed manual leads to an installed file, and to a heading that it has.
# shellcheck source=tests/package/support.sh
source tests/package/support.sh
manual=$SCRATCH/prefix/share/dpforce

anchors() { sed -nE 's/^#+ +//p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

check_links() {
  local page link file status=0
  while IFS= read -r page; do
    while read -r link; do
      file=${link%%#*}
      file=${page%/*}/${file:-${page##*/}}
      [[ -e $file ]] && { [[ $link != *'#'* ]] || grep -qxFe "${link#*#}" <(anchors "$file"); } &&
        continue
      echo "${page#"$manual/"}: broken link to $link"
      status=1
    done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
  done < <(find "$manual" -name '*.md')
  return "$status"
}

exits 0 "$CMAKE" --install "$BUILD" --component manual --prefix "$SCRATCH/prefix"
exits 0 check_links

echo '[a](../lib/include/dpforce.h) [b](tool.md#nowhere) [c](#nowhere)' >>"$manual/docs/limits.md"
exits 1 check_links
shows 'limits.md: broken link to ../lib/include/dpforce.h'
shows 'broken link to tool.md#nowhere'
shows 'broken link to #nowhere'
