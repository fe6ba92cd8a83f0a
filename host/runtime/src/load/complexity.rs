//! Refuses code whose compiling would cost far more than its size, before any is compiled.
//!
//! The compiler tracks each local of a function across each of its branches, so their product is
//! what a small component can blow up. It also lays out megabytes for each memory and table.

use wasmparser::{FunctionBody, Operator, Parser, Payload, Result};

use crate::limits::{MAX_MEMORIES, MAX_TABLES};

/// The most that one function's locals times its branches may be.
const MAX_PER_FUNCTION: u64 = 8_000_000;
/// The same for all functions together, for each byte of the component.
const MAX_PER_BYTE: u64 = 8;
/// A function that can't reach this is not worth reading.
const NEGLIGIBLE: u64 = 100_000;

/// The error completes a sentence about the plugin. A damaged one is left for the compiler to name.
pub(super) fn check(wasm: &[u8]) -> Result<(), String> {
    let mut left = 2 * MAX_PER_FUNCTION + MAX_PER_BYTE * wasm.len() as u64;
    let (mut memories, mut tables) = (0, 0);
    for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
        match payload {
            Payload::CodeSectionEntry(body) => left = spend(left, &body)?,
            Payload::MemorySection(section) => memories += u64::from(section.count()),
            Payload::TableSection(section) => tables += u64::from(section.count()),
            _ => {}
        }
    }
    if memories > MAX_MEMORIES.into() || tables > MAX_TABLES.into() {
        return Err(format!(
            "it has {memories} memories and {tables} tables; link it into at most {MAX_MEMORIES} \
             and {MAX_TABLES}"
        ));
    }
    Ok(())
}

/// Returns what is left after this function.
fn spend(left: u64, body: &FunctionBody) -> Result<u64, String> {
    let (locals, branches) = measure(body).unwrap_or_default();
    let cost = locals.saturating_mul(branches);
    left.checked_sub(cost).filter(|_| cost <= MAX_PER_FUNCTION).ok_or_else(|| {
        format!(
            "compiling it would take too much memory and time: a function has {locals} locals \
             and {branches} branches; build it with optimisation, or split that function"
        )
    })
}

/// Its locals and its branches.
fn measure(body: &FunctionBody) -> Result<(u64, u64)> {
    let mut locals = 0_u64;
    for group in body.get_locals_reader()? {
        locals += u64::from(group?.0);
    }
    if locals.saturating_mul(body.as_bytes().len() as u64) < NEGLIGIBLE {
        return Ok((locals, 0));
    }
    let mut branches = 0;
    for operator in body.get_operators_reader()? {
        branches += match operator? {
            Operator::BrTable { targets } => u64::from(targets.len()) + 1,
            Operator::Loop { .. }
            | Operator::If { .. }
            | Operator::Br { .. }
            | Operator::BrIf { .. } => 1,
            _ => 0,
        };
    }
    Ok((locals, branches))
}
