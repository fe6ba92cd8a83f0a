//! Reading and writing files.

use futures::{Stream, StreamExt, TryStreamExt, future::try_join, stream};
use sandplug_init::files::{Answer, CHUNK_BYTES, Call, Part};
use sandplug_sandbox::{ByteStream, Bytes, NewFile, Result, SandboxPath};

use super::{
    DockerFiles,
    program::{Answers, failure, senseless},
};

/// So many of the longest paths fit in one message.
const PATHS_AT_ONCE: usize = 1000;

impl DockerFiles {
    pub(super) async fn open(&self, path: &SandboxPath) -> Result<ByteStream> {
        let call = Call::Read { paths: vec![path.to_string()], max_bytes: u64::MAX };
        let first = next_chunk((self.call(call).await?, path.clone())).await?;
        let Some((first, reading)) = first else { return Ok(stream::empty().boxed()) };
        Ok(stream::iter([Ok(first)]).chain(stream::try_unfold(reading, next_chunk)).boxed())
    }

    /// Adds a result for each path, unless the connection fails first.
    pub(super) async fn read_all(
        &self,
        paths: &[SandboxPath],
        mut max_bytes: usize,
        results: &mut Vec<Result<Vec<u8>>>,
    ) -> Result<()> {
        for batch in paths.chunks(PATHS_AT_ONCE) {
            let paths = batch.iter().map(ToString::to_string).collect();
            let mut answers = self.call(Call::Read { paths, max_bytes: max_bytes as u64 }).await?;
            for path in batch {
                let mut content = Vec::new();
                let result = loop {
                    match answers.next().await? {
                        Answer::Chunk { bytes } if bytes.len() <= max_bytes - content.len() => {
                            content.extend_from_slice(&bytes);
                        }
                        Answer::Done => break Ok(content),
                        Answer::Failed { kind, reason } => break Err(failure(path, kind, &reason)),
                        _ => return Err(senseless()),
                    }
                };
                max_bytes -= result.as_ref().map_or(0, Vec::len);
                results.push(result);
            }
            answers.finish().await;
        }
        Ok(())
    }

    pub(super) async fn write_one(&self, path: &SandboxPath, content: ByteStream) -> Result<u64> {
        let (input, mut answers) = self.start().await?;
        let mut size = 0;
        let content = content.inspect_ok(|chunk| size += chunk.len() as u64);
        let call = Call::Write { count: 1, syncs_new: true };
        let sending = input.send(call, parts(path, None, content));
        let outcome = try_join(sending, answers.done(path)).await;
        // So a draft has gone by the time that a failure is known.
        if outcome.is_ok() || (answers.is_open() && input.close().await.is_ok()) {
            answers.finish().await;
        }
        outcome.map(|_| size)
    }

    /// Adds a result for each file, unless the connection fails first.
    pub(super) async fn write_all(
        &self,
        files: &[NewFile],
        results: &mut Vec<Result<()>>,
    ) -> Result<()> {
        let (input, mut answers) = self.start().await?;
        let whole =
            |new: &NewFile| parts(&new.path, new.mode, stream::iter([Ok(new.content.clone())]));
        let all: Vec<_> = files.iter().map(whole).collect();
        let call = Call::Write { count: files.len() as u64, syncs_new: false };
        let receiving = async {
            for new in files {
                results.push(match answers.next().await? {
                    Answer::Done => Ok(()),
                    Answer::Failed { kind, reason } => Err(failure(&new.path, kind, &reason)),
                    _ => return Err(senseless()),
                });
            }
            Ok(())
        };
        try_join(input.send(call, stream::iter(all).flatten().boxed()), receiving).await?;
        answers.finish().await;
        Ok(())
    }
}

type Reading = (Answers, SandboxPath);

async fn next_chunk((mut answers, path): Reading) -> Result<Option<(Bytes, Reading)>> {
    match answers.about(&path).await? {
        Some(Answer::Chunk { bytes }) if !bytes.is_empty() => {
            Ok(Some((bytes.into(), (answers, path))))
        }
        Some(_) => Err(senseless()),
        None => {
            answers.finish().await;
            Ok(None)
        }
    }
}

fn parts<S: Stream<Item = Result<Bytes>>>(
    path: &SandboxPath,
    mode: Option<u32>,
    content: S,
) -> impl Stream<Item = Result<Part>> + use<S> {
    let cut = |mut rest: Bytes| {
        stream::iter(std::iter::from_fn(move || {
            let chunk = rest.split_to(rest.len().min(CHUNK_BYTES));
            (!chunk.is_empty()).then(|| Ok(Part::Chunk { bytes: (*chunk).into() }))
        }))
    };
    stream::iter([Ok(Part::Begin { path: path.to_string(), mode })])
        .chain(content.map_ok(cut).try_flatten())
        .chain(stream::iter([Ok(Part::Commit)]))
}
