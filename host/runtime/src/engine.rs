//! Wasmtime's engine, and the clock that makes running plugins yield.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    thread::{self, Thread},
    time::Duration,
};

use wasmtime::{Config, Engine, PoolingAllocationConfig};

/// The longest that a plugin keeps a Tokio worker to itself.
const TICK: Duration = Duration::from_millis(5);

/// With no target, it is for this very processor. A quick one compiles with Winch.
pub(crate) fn new(
    target: Option<&str>,
    pool: Option<PoolingAllocationConfig>,
    is_quick: bool,
) -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    if let Some(pool) = pool {
        config.allocation_strategy(pool);
    }
    if let Some(target) = target {
        config.target(target)?;
    }
    let is_for_tests = cfg!(all(feature = "test-winch", debug_assertions))
        && option_env!("SANDPLUG_TEST_CRANELIFT").is_none();
    if is_quick || is_for_tests {
        #[cfg(feature = "winch")]
        config.strategy(wasmtime::Strategy::Winch);
    }
    config.epoch_interruption(true).max_wasm_stack(1 << 20).async_stack_size(4 << 20);
    // A function without an address map is still named in a stack trace.
    config.generate_address_map(false);
    Engine::new(&config)
}

/// A thread that advances the engines' epochs while any plugin runs, and sleeps otherwise.
pub(crate) struct Ticker {
    running: Arc<AtomicUsize>,
    thread: Thread,
}

impl Ticker {
    pub(crate) fn start(engines: Vec<Engine>) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&running);
        let thread = thread::Builder::new().name("sandplug-epoch".into());
        let thread = thread.spawn(move || tick(&engines, &watched))?.thread().clone();
        Ok(Self { running, thread })
    }

    /// Keeps the clock going until the result is dropped.
    pub(crate) fn keep_going(&self) -> impl Drop {
        struct Running<'a>(&'a AtomicUsize);

        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::SeqCst);
            }
        }

        self.running.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
        Running(&self.running)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // The thread must wake to find the counter gone.
        self.running = Arc::default();
        self.thread.unpark();
    }
}

fn tick(engines: &[Engine], running: &Weak<AtomicUsize>) {
    while let Some(count) = running.upgrade().map(|running| running.load(Ordering::SeqCst)) {
        if count == 0 {
            thread::park();
        }
        thread::sleep(TICK);
        engines.iter().for_each(Engine::increment_epoch);
    }
}
