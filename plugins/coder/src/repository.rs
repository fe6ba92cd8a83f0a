//! Getting the code into the sandbox, and the changes out.

use sandplug_guest::{
    Context, CopyOptions, Folder, Result, Sandbox,
    git::{Git, Person, Transfer},
    json,
};

pub(crate) const ROOT: &str = "/home/user/repo";

#[json]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Source {
    /// A granted host folder, as it is now. Its history is left behind.
    Folder {
        name: String,
        /// What not to copy, as `.gitignore` patterns, such as `target/`.
        #[serde(default)]
        exclude: Vec<String>,
    },
    /// A repository on a server, which the policy's `[network]` must allow.
    Git {
        url: String,
        /// Default: the server's own.
        branch: Option<String>,
        /// The name of the secret to log in with.
        secret: Option<String>,
    },
}

impl Default for Source {
    fn default() -> Self {
        Self::Folder { name: "repo".into(), exclude: Vec::new() }
    }
}

pub(crate) struct Checkout<'a> {
    sandbox: &'a Sandbox,
    git: Git,
    /// What the patch applies to, even if the model commits.
    base: String,
}

impl<'a> Checkout<'a> {
    pub(crate) fn new(sandbox: &'a Sandbox, source: Source) -> Result<Self> {
        let git = sandbox.git(ROOT);
        match source {
            Source::Folder { name, exclude } => {
                // Its settings may hold a credential, and its hooks would run.
                let options = CopyOptions::new().exclude(exclude).exclude([".git"]);
                Folder::open(&name)?
                    .copy_to_sandbox(".", &sandbox.files(), ROOT, &options)
                    .context("cannot copy the repository")?;
                git.init(None)?;
                git.add(&["."])?;
            }
            Source::Git { url, branch, secret } => {
                let transfer = branch.into_iter().fold(Transfer::new(), Transfer::branch);
                git.clone_from(&url, &secret.into_iter().fold(transfer, Transfer::secret))?;
            }
        }
        let author = Person::new("coder", "coder@sandplug.invalid");
        let base = git.commit_allowing_empty("Before the task", Some(&author))?;
        Ok(Self { sandbox, git, base })
    }

    pub(crate) fn patch(&self) -> Result<String> {
        self.git.add(&["."])?;
        let diff = || self.git.diff_staged(Some(&self.base), &[]).map(String::from_utf8);
        if let Ok(patch) = diff()? {
            return Ok(patch);
        }
        // JSON cannot carry a line in another encoding, but it can carry a binary patch.
        self.sandbox.files().write(&format!("{ROOT}/.git/info/attributes"), "* -diff\n")?;
        diff()?.context("the patch is not text")
    }
}
