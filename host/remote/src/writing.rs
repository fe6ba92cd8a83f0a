//! Writing a file so that it has its old content or its new, whatever fails on the way.
//!
//! A platform's upload truncates the file first. So the content goes to a draft beside it, and a
//! script in the sandbox then puts that in its place.

use std::io::ErrorKind;

use sandplug_sandbox::{
    ByteStream, Bytes, EntryKind, Failure, NewFile, Output, Result, SandboxPath, async_trait,
    draft_name,
};

use crate::{
    file_failures::{check_mode, failure, from_stderr, of_kind},
    finding::Programs,
};

const COMMIT: &str = include_str!("commit.sh");
/// Prints `y` or `n` for each path.
const WHICH_EXIST: &str =
    r#"for path; do if [ -e "$path" ] || [ -L "$path" ]; then printf y; else printf n; fi; done"#;
/// What lies here has no content to lose, and no room for a draft.
const KERNEL_FOLDERS: [&str; 3] = ["/dev/", "/proc/", "/sys/"];
/// With a draft's path beside each, this much fits in a command line.
const BATCH_PATH_BYTES: usize = 32 << 10;
const BATCH_FILES: usize = 256;

/// A platform's own uploads, which write in place and create the parents.
#[async_trait]
pub trait Uploads: Programs + Clone {
    /// Uploads from memory.
    async fn upload_whole(&self, path: &SandboxPath, content: Bytes) -> Result<()>;

    /// Uploads a stream, and returns its size.
    async fn upload_stream(&self, path: &SandboxPath, content: ByteStream) -> Result<u64>;

    /// Uploads files in order and sets their modes, with a result for each.
    async fn upload_many(&self, files: &[NewFile]) -> Vec<Result<()>>;

    /// Whether it may run the script. If not, it writes in place.
    async fn can_commit(&self) -> bool {
        true
    }

    /// The same files, for programs that must have the rights of an upload.
    #[must_use]
    fn as_uploader(&self) -> Self {
        self.clone()
    }
}

/// [`Files::write`](sandplug_sandbox::Files::write).
pub async fn write(files: &impl Uploads, path: &SandboxPath, content: Bytes) -> Result<()> {
    if is_the_kernels(path) || !files.can_commit().await {
        return files.upload_whole(path, content).await;
    }
    let upload = async |draft: Draft<_>| {
        let uploaded = files.upload_whole(draft.path(), content.clone()).await;
        draft.finish(uploaded).await
    };
    match upload(Draft::beside(files, path)?).await {
        // A file can be writable in a folder that is not.
        Err(refusal) if refusal.code() == "file.permission" => {
            match upload(Draft::inside(files, &"/tmp".parse()?, path)?).await {
                Err(failure) if failure.code() == "file.not-found" => Err(refusal),
                written => written,
            }
        }
        written => written,
    }
}

/// [`Files::write_stream`](sandplug_sandbox::Files::write_stream).
pub async fn write_stream(
    files: &impl Uploads,
    path: &SandboxPath,
    content: ByteStream,
) -> Result<u64> {
    // A stream can be sent only once, so a call that can be repeated finds the sandbox first.
    let is_special = match files.stat(path).await.map(|entry| entry.kind) {
        Ok(EntryKind::Dir) => return Err(of_kind(path, ErrorKind::IsADirectory)),
        Err(failure) if !failure.code().starts_with("file.") => return Err(failure),
        kind => kind.is_ok_and(|kind| kind == EntryKind::Other),
    };
    if is_special || is_the_kernels(path) {
        return files.upload_stream(path, content).await;
    }
    let draft = Draft::beside(files, path)?;
    let uploaded = files.upload_stream(draft.path(), content).await;
    draft.finish(uploaded).await
}

/// [`Files::write_many`](sandplug_sandbox::Files::write_many). A new file has nothing to lose, so
/// it gets no draft, and a tree costs few commands.
pub async fn write_many(files: &impl Uploads, mut new: &[NewFile]) -> Vec<Result<()>> {
    if !files.can_commit().await {
        return files.upload_many(new).await;
    }
    let (count, mut results) = (new.len(), Vec::new());
    while let Some(batch) = new.split_off(..batch_length(new)).filter(|it| !it.is_empty()) {
        match write_batch(files, batch).await {
            Ok(mut written) => results.append(&mut written),
            Err(failure) => {
                results.resize(count, Err(failure));
                break;
            }
        }
    }
    results
}

fn batch_length(files: &[NewFile]) -> usize {
    let mut bytes = 0;
    let fitting = files.iter().take(BATCH_FILES).take_while(|file| {
        bytes += file.path.as_str().len();
        bytes <= BATCH_PATH_BYTES
    });
    fitting.count()
}

async fn write_batch(files: &impl Uploads, batch: &[NewFile]) -> Result<Vec<Result<()>>> {
    let paths: Vec<_> = batch.iter().map(|file| file.path.as_str()).collect();
    let exist = script(&files.as_uploader(), WHICH_EXIST, &paths).await?.stdout;
    if exist.len() != batch.len() {
        return Err(cut_short());
    }
    let (mut uploads, mut drafts) = (Vec::new(), Vec::new());
    for (file, exists) in batch.iter().zip(exist) {
        let is_fit = check_mode(&file.path, file.mode.unwrap_or_default()).is_ok();
        let draft = (exists == b'y' && is_fit && !is_the_kernels(&file.path))
            .then(|| Draft::beside(files, &file.path).ok())
            .flatten();
        uploads.push(match &draft {
            Some(draft) => NewFile::new(draft.path.clone(), file.content.clone()),
            None => file.clone(),
        });
        drafts.push(draft);
    }

    let mut results = files.upload_many(&uploads).await;
    let (mut ready, mut places) = (Vec::new(), Vec::new());
    for ((draft, result), file) in drafts.into_iter().zip(&mut results).zip(batch) {
        match (draft, result.clone()) {
            (Some(draft), Ok(())) => {
                ready.push((draft, file.mode));
                places.push(result);
            }
            (Some(draft), failed) => *result = draft.finish(failed).await,
            (None, _) => {}
        }
    }
    for (place, committed) in places.into_iter().zip(commit(ready).await) {
        *place = committed;
    }
    Ok(results)
}

/// A file in the sandbox for another's new content. Unless it is committed, it is removed.
pub struct Draft<F: Uploads> {
    /// Taken once there is nothing to remove.
    files: Option<F>,
    path: SandboxPath,
    target: SandboxPath,
}

impl<F: Uploads> Draft<F> {
    /// Names one for `target`. Nothing is created yet.
    pub fn beside(files: &F, target: &SandboxPath) -> Result<Self> {
        let folder = target.parent().ok_or_else(|| of_kind(target, ErrorKind::IsADirectory))?;
        Self::inside(files, &folder, target)
    }

    fn inside(files: &F, folder: &SandboxPath, target: &SandboxPath) -> Result<Self> {
        let path = folder.join(&draft_name())?;
        Ok(Self { files: Some(files.as_uploader()), path, target: target.clone() })
    }

    /// Where to put the content.
    pub fn path(&self) -> &SandboxPath {
        &self.path
    }

    /// Commits it if it was `filled`.
    pub async fn finish<T>(mut self, filled: Result<T>) -> Result<T> {
        let failure = match filled {
            Ok(value) => {
                let committed = commit(vec![(self, None)]).await.pop();
                return committed.unwrap_or_else(|| Err(cut_short())).map(|()| value);
            }
            Err(failure) => failure,
        };
        // At once, since it may be what fills the disk.
        if let Some(files) = self.files.take_if(|_| failure.code().starts_with("file.")) {
            remove(files, self.path.clone()).await;
        }
        let message = failure.message().replace(self.path.as_str(), self.target.as_str());
        Err(Failure::new(failure.kind(), failure.code().to_owned(), message))
    }
}

impl<F: Uploads> Drop for Draft<F> {
    fn drop(&mut self) {
        if let (Some(files), Ok(runtime)) =
            (self.files.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(remove(files, self.path.clone()));
        }
    }
}

async fn remove(files: impl Uploads, draft: SandboxPath) {
    let _ = files.program(&draft, &["rm", "-f", draft.as_str()]).await;
}

/// Each draft comes with the mode to set, if any.
async fn commit<F: Uploads>(mut drafts: Vec<(Draft<F>, Option<u32>)>) -> Vec<Result<()>> {
    let Some(files) = drafts.first().and_then(|(draft, _)| draft.files.clone()) else {
        return Vec::new();
    };
    let mut arguments = Vec::new();
    for (draft, mode) in &drafts {
        let mode = mode.map(|mode| format!("{mode:05o}")).unwrap_or_default();
        arguments.extend([draft.path.to_string(), draft.target.to_string(), mode]);
    }
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let printed = match script(&files, COMMIT, &arguments).await {
        Ok(output) => output.stdout,
        Err(failure) => return vec![Err(failure); drafts.len()],
    };
    let mut reports = printed.split_inclusive(|&byte| byte == 0);
    let result = |(draft, _): &mut (Draft<F>, _)| {
        let report = reports.next().and_then(|it| it.strip_suffix(b"\0")).ok_or_else(cut_short)?;
        draft.files = None;
        if report.is_empty() { Ok(()) } else { Err(from_stderr(&draft.target, report)) }
    };
    drafts.iter_mut().map(result).collect()
}

async fn script(files: &impl Programs, text: &str, arguments: &[&str]) -> Result<Output> {
    files.program(&SandboxPath::root(), &[&["sh", "-c", text, "sh"], arguments].concat()).await
}

fn is_the_kernels(path: &SandboxPath) -> bool {
    let path = path.as_str();
    KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm/")
}

fn cut_short() -> Failure {
    failure(
        "the write",
        ErrorKind::Other,
        "the helper script in the sandbox ended early; try again",
    )
}
