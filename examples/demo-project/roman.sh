#!/usr/bin/env bash
# Prints a number from 1 to 3999 in Roman numerals.
set -eu

if [[ ! ${1-} =~ ^[1-9][0-9]{0,3}$ ]] || (($1 > 3999)); then
  echo "usage: roman.sh NUMBER, from 1 to 3999" >&2
  exit 2
fi

rest=$1
for pair in 1000:M 900:CM 500:D 400:CD 100:C 90:XC 50:L 40:XL 10:X 9:IX 5:V 4:IV 1:I; do
  value=${pair%:*}
  while ((rest >= value)); do
    printf %s "${pair#*:}"
    rest=$((rest - value))
  done
done
echo
