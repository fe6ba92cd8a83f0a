//! One target for all, so that there is one link. `SANDPLUG_PARSER` picks the parser.

#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<String> =
    LazyLock::new(|| std::env::var("SANDPLUG_PARSER").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sandplug_fuzz::feed(&PARSER, bytes));
