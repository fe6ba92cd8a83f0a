#!/bin/sh
# This sandbox has one uid, which owns every file, so there is nobody else to become.
while [ $# -gt 0 ]; do
  case $1 in
    --) shift; break ;;
    -u | -g | --user | --group) shift 2 ;;
    -*) shift ;;
    *) break ;;
  esac
done
[ $# -gt 0 ] || exit 0
exec env "$@"
