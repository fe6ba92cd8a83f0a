//! WASI for plugins: clocks, randomness, and stdout and stderr as reports.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use sandplug_sandbox::async_trait;
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    WasiCtx,
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamResult},
};

use crate::{Report, report::Reporter};

const MAX_WRITE_BYTES: usize = 64 << 10;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// No files, sockets, arguments, environment or stdin.
pub(crate) fn context(reporter: &Arc<Reporter>) -> WasiCtx {
    WasiCtx::builder()
        .stdout(Captured { reporter: Arc::clone(reporter), wrap: Report::Stdout })
        .stderr(Captured { reporter: Arc::clone(reporter), wrap: Report::Stderr })
        .max_random_size(MAX_RANDOM_BYTES)
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .build()
}

#[derive(Clone)]
struct Captured {
    reporter: Arc<Reporter>,
    wrap: fn(Bytes) -> Report,
}

impl Captured {
    fn send(&self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.reporter.report((self.wrap)(bytes));
        }
    }
}

impl IsTerminal for Captured {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Captured {
    // The default buffers in a task, which would reorder output and logs.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for Captured {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.send(bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_WRITE_BYTES)
    }
}

#[async_trait]
impl Pollable for Captured {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Captured {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.send(Bytes::copy_from_slice(bytes));
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
