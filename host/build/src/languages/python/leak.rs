//! Mends a leak in componentize-py 0.25.1.
//!
//! Its `wit_dylib_pop_list` copies each `bytes` that goes to the host, and never frees the copy,
//! so a plugin could write only as much as its memory holds. No copy is needed: the binding's
//! frame keeps the object alive during the call. So the function is edited, at the same length,
//! to return the object's own buffer.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use crate::error::{At, Result};

const NOP: u8 = 0x01;
/// A `call` has a function index of this length, which the linker chose.
const INDEX: usize = 5;

/// `copy = alloc(length, 1)`, around the index.
const ALLOCATE: [&[u8]; 2] = [b"\x20\x00\x41\x01\x10", b"\x21\x04"];
/// `buffer = as_bytes(object)`, around the index, then a check of its length.
const BORROW: [&[u8]; 2] = [
    b"\x20\x03\x41\x08\x6a\x20\x01\x10",
    b"\x20\x00\x20\x03\x28\x02\x0c\x22\x05\x47\x0d\x09\x02\x40\x20\x00\x45\x0d\x00",
];
/// `memory.copy(copy, buffer, length)`.
const COPY: &[u8] = b"\x20\x04\x20\x03\x28\x02\x08\x20\x00\xfc\x0a\x00\x00";
/// `copy = buffer`, and padding.
const ALIAS: &[u8] = b"\x20\x03\x28\x02\x08\x21\x04\x01\x01\x01\x01\x01\x01";

pub(super) fn patch(component: &Path) -> Result {
    let mut wasm = fs::read(component).at(component)?;
    if edit(&mut wasm).is_none() {
        let warning = "this build of componentize-py keeps a copy of all that the plugin writes";
        let _ = writeln!(io::stderr(), "warning: {warning}; allow for that in `limits.memory`");
    }
    fs::write(component, wasm).at(component)
}

fn edit(wasm: &mut [u8]) -> Option<()> {
    let mut sites = (0..wasm.len()).filter(|&at| wasm.get(at..).and_then(after_leak).is_some());
    let (Some(start), None) = (sites.next(), sites.next()) else { return None };
    let (allocate, rest) = wasm.get_mut(start..)?.split_at_mut_checked(length(ALLOCATE))?;
    allocate.fill(NOP);
    rest.get_mut(length(BORROW)..)?.get_mut(..COPY.len())?.copy_from_slice(ALIAS);
    Some(())
}

/// What follows the leaking code, if `code` starts with it.
fn after_leak(code: &[u8]) -> Option<&[u8]> {
    after_call(after_call(code, ALLOCATE)?, BORROW)?.strip_prefix(COPY)
}

fn after_call<'a>(code: &'a [u8], [before, after]: [&[u8]; 2]) -> Option<&'a [u8]> {
    code.strip_prefix(before)?.get(INDEX..)?.strip_prefix(after)
}

fn length([before, after]: [&[u8]; 2]) -> usize {
    before.len() + INDEX + after.len()
}
