//! Extism, through the C API of its own build. Its crate needs a later Rust than ours.

#![expect(unsafe_code, reason = "it calls a C library")]

use std::{
    ffi::{c_char, c_void},
    fs, ptr, slice,
};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use sandplug_test_guests::target_dir;

use crate::measure::released;

type Handle = *mut c_void;
type ErrorOut = *mut *mut c_char;
type Compile = unsafe extern "C" fn(*const u8, u64, Handle, u64, bool, ErrorOut) -> Handle;

pub(crate) struct Extism {
    compiled: Handle,
    start: unsafe extern "C" fn(Handle, ErrorOut) -> Handle,
    call: unsafe extern "C" fn(Handle, *const c_char, *const u8, u64) -> i32,
    output: unsafe extern "C" fn(Handle) -> *const u8,
    length: unsafe extern "C" fn(Handle) -> u64,
    free: unsafe extern "C" fn(Handle),
}

pub(crate) struct Instance<'a>(&'a Extism, Handle);

impl Extism {
    pub(crate) fn load() -> Result<Self> {
        let wasm = fs::read(released("wasm32-unknown-unknown", "extism_peer"))?;
        let path = target_dir().join("toolchains/extism/extism_sys/libextism_sys.so");
        // SAFETY: these are the signatures of `extism.h`, and the library is never unloaded.
        unsafe {
            let library = Library::new(&path).context("`cargo xtask bench` installs Extism")?;
            let library = Box::leak(Box::new(library));
            let compile = library.get::<Compile>("extism_compiled_plugin_new")?;
            let (none, mut complaint) = (ptr::null_mut(), ptr::null_mut());
            let compiled =
                compile(wasm.as_ptr(), wasm.len() as u64, none, 0, false, &raw mut complaint);
            ensure!(!compiled.is_null(), "Extism refuses its plugin");
            Ok(Self {
                compiled,
                start: *library.get("extism_plugin_new_from_compiled")?,
                call: *library.get("extism_plugin_call")?,
                output: *library.get("extism_plugin_output_data")?,
                length: *library.get("extism_plugin_output_length")?,
                free: *library.get("extism_plugin_free")?,
            })
        }
    }

    pub(crate) fn start(&self) -> Result<Instance<'_>> {
        let mut complaint = ptr::null_mut();
        // SAFETY: `compiled` is never freed.
        let plugin = unsafe { (self.start)(self.compiled, &raw mut complaint) };
        ensure!(!plugin.is_null(), "Extism cannot start its plugin");
        Ok(Instance(self, plugin))
    }
}

impl Instance<'_> {
    pub(crate) fn repeat(&mut self, input: &str) -> Result<&[u8]> {
        let Self(api, plugin) = *self;
        // SAFETY: the plugin is live, and its output lasts until its next call.
        unsafe {
            let status = (api.call)(plugin, c"repeat".as_ptr(), input.as_ptr(), input.len() as u64);
            ensure!(status == 0, "Extism's call failed");
            Ok(slice::from_raw_parts((api.output)(plugin), (api.length)(plugin).try_into()?))
        }
    }
}

impl Drop for Instance<'_> {
    fn drop(&mut self) {
        // SAFETY: it is live, and not used again.
        unsafe { (self.0.free)(self.1) }
    }
}
