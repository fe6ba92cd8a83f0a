//! Tells the linker that Node itself provides its API.

fn main() {
    napi_build::setup();
}
