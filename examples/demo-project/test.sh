#!/usr/bin/env bash
# The tests that `cargo xtask demo` has a plugin run on a copy of this folder.
set -u
cd "$(dirname "$0")" || exit

echo "Testing in $PWD as $(id -un)"
failures=0
while read -r number expected; do
  actual=$(./roman.sh "$number" 2>/dev/null) || actual=refused
  if [[ $actual == "$expected" ]]; then
    echo "ok      $number is $expected"
  else
    echo "FAILED  $number is $actual, not $expected"
    failures=$((failures + 1))
  fi
done <<CASES
1 I
4 IV
49 XLIX
1994 MCMXCIV
3999 MMMCMXCIX
0 refused
4000 refused
ten refused
CASES

echo "Failures: $failures"
((failures == 0))
