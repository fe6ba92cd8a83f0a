//! Moving bytes between a connection in the container and its server.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use sandplug_init::relay::CHUNK_BYTES;
use sandplug_network::carrier::reset_on_drop;
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split},
    net::TcpStream,
};

use crate::relay::{Channel, FarEnd};

/// Relays until both directions have ended. If this is dropped sooner, both ends are reset.
pub(super) async fn join(client: Channel, mut server: TcpStream) -> io::Result<()> {
    reset_on_drop(&server)?;
    let FarEnd { closed, reset } = client.far_end.clone();
    let ((mut from_client, mut to_client), (from_server, to_server)) =
        (split(client), server.split());
    let was_reset = AtomicBool::new(false);
    let upload = pump(&mut from_client, to_server, &was_reset);
    let download = async {
        // A closed channel discards what it is given, and the server might never stop.
        let pumping = pump(from_server, &mut to_client, &was_reset);
        closed.run_until_cancelled(pumping).await.unwrap_or(Ok(false))
    };
    let ended = reset.run_until_cancelled(async { tokio::try_join!(upload, download) }).await;
    let (is_uploaded, _) = ended.ok_or(io::ErrorKind::ConnectionReset)??;
    SockRef::from(&server).set_linger(None)?;
    drop(server);
    if is_uploaded {
        // The client may be slow to take the last of its download.
        closed.cancelled().await;
    }
    Ok(())
}

/// Returns whether `to` has taken all. One that takes no more may still have an answer on its way.
///
/// A reset is reported once. If a write gets that report, the next read looks like a clean end.
async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    was_reset: &AtomicBool,
) -> io::Result<bool> {
    let mut buffer = Vec::with_capacity(CHUNK_BYTES);
    while from.read_buf(&mut buffer).await? > 0 {
        if let Err(error) = to.write_all(&buffer).await {
            was_reset.fetch_or(error.kind() == io::ErrorKind::ConnectionReset, Relaxed);
            return Ok(false);
        }
        buffer.clear();
    }
    if was_reset.load(Relaxed) {
        return Err(io::ErrorKind::ConnectionReset.into());
    }
    Ok(to.shutdown().await.is_ok())
}
