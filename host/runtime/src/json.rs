//! Limits on the JSON that crosses the plugin's boundary.

/// The longest input or result of a tool.
pub(crate) const MAX_BYTES: usize = 64 << 20;
const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: u32 = 64;

/// Refuses text that is too long, or that would parse into too large or deep a tree.
///
/// Returns its depth. The error completes a sentence about the text.
pub(crate) fn check_size(text: &str) -> Result<u32, &'static str> {
    check(text, MAX_VALUES, MAX_DEPTH)
}

/// Refuses JSON that is too large or too deep to be a tool's input in a request of some protocol.
///
/// Parsed, a value takes many times its text, so call this first. It allocates nothing. The error
/// completes a sentence about the text.
pub fn check_json_size(text: &str) -> Result<(), &'static str> {
    const AROUND: (usize, u32) = (1000, 4);
    check(text, MAX_VALUES + AROUND.0, MAX_DEPTH + AROUND.1).map(drop)
}

fn check(text: &str, max_values: usize, max_depth: u32) -> Result<u32, &'static str> {
    if text.len() > MAX_BYTES {
        return Err("is longer than 64 MiB; pass bulk data through a granted folder");
    }
    let (mut values, mut depth, mut deepest, mut in_string) = (0, 0_u32, 0, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => drop(bytes.next()),
            _ if in_string => {}
            b'[' | b'{' => (values, depth) = (values + 1, depth + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        deepest = depth.max(deepest);
        if depth > max_depth {
            return Err("is nested more than 64 levels deep");
        }
        if values > max_values {
            return Err(
                "holds more than a million values; pass bulk data through a granted folder",
            );
        }
    }
    Ok(deepest)
}
