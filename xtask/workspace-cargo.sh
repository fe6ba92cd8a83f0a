#!/bin/sh
# The cargo that maturin is given. Building the Python crate alone would choose other features of
# its dependencies than the workspace does, and so compile Wasmtime a second time.
if [ "$1" = rustc ]; then
  # shellcheck disable=SC2086
  exec "$REAL_CARGO" $WORKSPACE_BUILD --message-format=json-render-diagnostics
fi
exec "$REAL_CARGO" "$@"
