//! The tests that every sandbox provider passes.
