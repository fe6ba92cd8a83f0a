//! `timed`'s `repeat`, as an Extism plugin.

#![cfg(target_arch = "wasm32")]
#![allow(
    unsafe_code,
    missing_docs,
    clippy::unnecessary_wraps,
    reason = "Extism's macro makes the export"
)]

use extism_pdk::{FnResult, Json, plugin_fn};

#[derive(serde::Deserialize)]
pub struct Input {
    text: String,
    times: u8,
}

#[plugin_fn]
pub fn repeat(Json(input): Json<Input>) -> FnResult<Json<String>> {
    Ok(Json(input.text.repeat(input.times.into())))
}
