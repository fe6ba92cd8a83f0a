//! Runs a project's tests on a copy of it in a sandbox.
