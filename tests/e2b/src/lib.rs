//! Tests of the E2B client, and of its stand-in.
