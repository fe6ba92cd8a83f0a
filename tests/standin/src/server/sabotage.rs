//! Carries out a [`Fault`].

use std::{io, iter};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Answer, Body, Fault, message::Chunks};

pub(super) async fn apply(
    fault: Fault,
    serve: impl Future<Output = io::Result<Answer>>,
) -> io::Result<Answer> {
    let cut = || io::Error::from(io::ErrorKind::ConnectionAborted);
    Ok(match fault {
        Fault::Respond { status, headers, body } => {
            Answer { status, headers, body: Body::Whole(body.into()) }
        }
        Fault::Delay(delay) => {
            let answer = serve.await?;
            tokio::time::sleep(delay).await;
            answer
        }
        Fault::Freeze => std::future::pending().await,
        Fault::DropAnswer => return serve.await.and(Err(cut())),
        Fault::Stall { after_frames } => serve.await?.map_frames(|all| stall(all, after_frames)),
        Fault::Cut { after_frames } => serve
            .await?
            .map_frames(|all| all.take(after_frames).chain(stream::iter([Err(cut())])).boxed()),
        Fault::End { after_frames } => {
            let mut answer = serve.await?;
            answer.headers.retain(|(name, _)| name != "content-length");
            answer.map_frames(|all| all.take(after_frames).boxed())
        }
        Fault::Truncate { after_bytes, cleanly } => {
            let mut answer = serve.await?;
            answer.headers.retain(|(name, _)| name != "content-length");
            // The pause lets out what came before.
            let end = stream::iter((!cleanly).then(cut)).then(|cut| async {
                tokio::task::yield_now().await;
                Err(cut)
            });
            answer.map_frames(|all| truncate(all, after_bytes).chain(end).boxed())
        }
        Fault::Split { seed } => serve.await?.map_frames(|all| split(all, seed)),
    })
}

/// Keeps the source open and unread, as a silent network would.
fn stall(frames: Chunks, after_frames: usize) -> Chunks {
    stream::unfold((frames, after_frames), |(mut frames, left)| async move {
        if left == 0 {
            std::future::pending::<()>().await;
        }
        Some((frames.next().await?, (frames, left - 1)))
    })
    .boxed()
}

fn truncate(frames: Chunks, after_bytes: usize) -> Chunks {
    stream::try_unfold((frames, after_bytes), |(mut frames, left)| async move {
        let frame = if left == 0 { None } else { frames.try_next().await? };
        Ok(frame.map(|frame| {
            let kept = frame.len().min(left);
            (frame.slice(..kept), (frames, left - kept))
        }))
    })
    .boxed()
}

fn split(frames: Chunks, seed: u64) -> Chunks {
    let mut random = fastrand::Rng::with_seed(seed);
    // Frames that are ready together are joined first, so that a chunk can span two.
    let batches = frames.ready_chunks(4).flat_map(move |batch| {
        let (mut joined, mut failure) = (Vec::new(), None);
        for frame in batch {
            match frame {
                Ok(bytes) => joined.extend_from_slice(&bytes),
                Err(error) => failure = Some(Err(error)),
            }
        }
        let mut rest = Bytes::from(joined);
        let pieces = iter::from_fn(|| {
            // Mostly tiny, to land inside headers, but able to get through a large body.
            let most = if random.u8(..4) == 0 { rest.len() } else { rest.len().min(7) };
            (most > 0).then(|| Ok(rest.split_to(random.usize(1..=most))))
        });
        stream::iter(pieces.chain(failure).collect::<Vec<_>>())
    });
    let flushed = batches.and_then(|piece| async {
        tokio::task::yield_now().await;
        Ok(piece)
    });
    flushed.boxed()
}
