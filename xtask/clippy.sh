#!/usr/bin/env bash
# As RUSTC_WORKSPACE_WRAPPER, this lints each of our crates while cargo builds it. `cargo clippy`
# would first check every dependency, and use none of that work for the tests.
# Bash, since dash drops variables such as CARGO_BIN_EXE_sandplug-standin.
exec clippy-driver "$@" --deny=warnings --cfg=fuzzing
