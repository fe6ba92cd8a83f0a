#!/bin/sh
# Stands in for MSVC's lib.exe in a type check, where build scripts only need the file to exist.
for argument; do
  case $argument in
  -out:*) : >"${argument#-out:}" ;;
  *.a) : >"$argument" ;;
  esac
done
