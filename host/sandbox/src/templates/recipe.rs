//! What a template is made of.

use std::{collections::BTreeMap, fmt};

use secrecy::SecretString;

use crate::{Failure, HostFolder, Network, Result, SandboxPath, Size, check_env, feature};

const MAX_STEPS: usize = 1000;
const MAX_SCRIPT_BYTES: usize = 60 << 10;

/// A base and some steps, which start as `user` in `/home/user`.
///
/// ```
/// # use sandplug_sandbox::templates::Recipe;
/// let recipe = Recipe::from_image("python:3.13").install("pip", ["pandas"]).workdir("/app");
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct Recipe {
    /// What it starts from.
    pub base: Base,
    /// The folder that is copied from. Its `.dockerignore` holds.
    pub context: Option<HostFolder>,
    /// A script that runs in the background of each sandbox, with the last user, folder and variables.
    pub start: Option<String>,
    /// A script that is tried until it succeeds, before a sandbox counts as started.
    pub ready: Option<String>,
    /// Its sandboxes' processors and memory. Default: the provider's.
    pub size: Size,
    /// What the steps may reach. Default: everything, which is all that the clouds can do.
    pub network: Network,
    /// Whether every step runs, though it may be cached. Default: no.
    pub skip_cache: bool,
    steps: Vec<Step>,
    user: String,
    folder: SandboxPath,
    /// The first mistake of a setter.
    fault: Option<Failure>,
}

/// What a template starts from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Base {
    /// Another template.
    Template(String),
    /// An image in a registry, such as `python:3.13`.
    Image(String, Option<Login>),
}

/// A registry's login. For ECR it is an access key; for Google, `_json_key` and a service account.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Login {
    /// The user.
    pub username: String,
    /// The password.
    pub password: SecretString,
}

impl Login {
    /// Describes one.
    pub fn new(username: impl Into<String>, password: impl Into<SecretString>) -> Self {
        Self { username: username.into(), password: password.into() }
    }
}

/// One step of a build. A later kind will need a [feature](crate::feature) of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Copies from the context.
    Copy(CopyStep),
    /// Runs a script.
    Run(String),
    /// Sets a variable. `$NAME` in its value is that variable's value.
    Env(String, String),
    /// Changes who runs later steps.
    User(String),
    /// Changes where they run, and creates that folder.
    Workdir(SandboxPath),
}

/// What a copy takes, and where it goes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyStep {
    /// A path or a pattern in the context. Of a folder, what it holds is copied.
    pub source: String,
    /// An absolute path. One that ends with `/` is a folder, also for a single file.
    pub destination: String,
    /// Whose the files become.
    pub owner: String,
    /// In place of their own.
    pub mode: Option<u32>,
}

impl Recipe {
    /// Starts from a template, such as `base`.
    pub fn from_template(name: impl Into<String>) -> Self {
        Self::new(Base::Template(name.into()))
    }

    /// Starts from an image in a registry.
    pub fn from_image(reference: impl Into<String>) -> Self {
        Self::new(Base::Image(reference.into(), None))
    }

    fn new(base: Base) -> Self {
        let (context, start, ready, size, steps, fault) = Default::default();
        let network = Network::parse(&["*"], &[]).unwrap_or_default();
        let (user, folder) = ("user".into(), SandboxPath::home());
        Self {
            base,
            context,
            start,
            ready,
            size,
            network,
            skip_cache: false,
            steps,
            user,
            folder,
            fault,
        }
    }

    /// Adds a [copy](CopyStep) that belongs to the current user.
    pub fn copy(self, source: impl Into<String>, destination: &str) -> Self {
        let owner = self.user.clone();
        self.copy_as(source, destination, owner, None)
    }

    /// Adds a copy with an owner, and maybe a mode, of its own.
    pub fn copy_as(
        self,
        source: impl Into<String>,
        destination: &str,
        owner: impl Into<String>,
        mode: Option<u32>,
    ) -> Self {
        let is_folder = matches!(destination.rsplit('/').next(), Some("" | "." | ".."));
        let step = self.folder.join(destination).map(|path| {
            let destination = format!(
                "{}{}",
                path.as_str().trim_end_matches('/'),
                if is_folder { "/" } else { "" }
            );
            Step::Copy(CopyStep { source: source.into(), destination, owner: owner.into(), mode })
        });
        self.push(step)
    }

    /// Adds a script for `sh`.
    pub fn run(self, script: impl Into<String>) -> Self {
        self.push(Ok(Step::Run(script.into())))
    }

    /// Sets a [variable](Step::Env), for later steps and for the commands in its sandboxes.
    pub fn env(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.push(Ok(Step::Env(name.into(), value.into())))
    }

    /// Changes who runs later steps.
    pub fn user(mut self, name: impl Into<String>) -> Self {
        self.user = name.into();
        let step = Step::User(self.user.clone());
        self.push(Ok(step))
    }

    /// Changes where later steps run, and creates that folder.
    pub fn workdir(mut self, path: &str) -> Self {
        let folder = self.folder.join(path);
        self.folder = folder.clone().unwrap_or(self.folder);
        self.push(folder.map(Step::Workdir))
    }

    /// Installs packages for all users, with `apt`, `pip`, `npm` or `bun`.
    pub fn install(
        self,
        manager: &str,
        packages: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let command = match manager {
            "apt" => {
                "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends"
            }
            "pip" => "python3 -m pip install",
            "npm" => "npm install --global",
            "bun" => "bun install --global",
            _ => {
                return self
                    .push(Err(unfit("the package manager must be `apt`, `pip`, `npm` or `bun`")));
            }
        };
        let packages: Vec<_> = packages.into_iter().collect();
        let names = packages.iter().map(AsRef::as_ref);
        let are_names = !packages.is_empty() && !names.clone().any(|name| name.starts_with('-'));
        let Some(words) = shlex::try_join(names).ok().filter(|_| are_names) else {
            return self.push(Err(unfit(
                "give one or more package names; to pass options, use a `run` step",
            )));
        };
        let user = self.user.clone();
        self.user("root").run(format!("{command} {words}")).user(user)
    }

    /// Its steps, in order.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// A step, counted from 0, as logs and failures call it.
    pub fn name_of(&self, index: usize) -> String {
        let step = self.steps.get(index).map(ToString::to_string).unwrap_or_default();
        format!("step {}/{} ({:.120})", index + 1, self.steps.len(), step.replace('\n', " "))
    }

    /// Refuses what no provider could build, and what this one cannot. Providers call this first.
    pub fn check(&self, supports: impl Fn(&str) -> bool) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)?;
        self.network.check()?;
        self.steps.iter().try_for_each(Step::check)?;
        self.start.iter().chain(&self.ready).try_for_each(|script| check_script(script))?;
        let (Base::Template(base) | Base::Image(base, _)) = &self.base;
        if !is_word(base, "/:@") {
            return Err(unfit("the base is not the name of a template or an image"));
        }
        let asked = [
            (feature::TEMPLATES_IMAGES, matches!(self.base, Base::Image(..))),
            (feature::TEMPLATES_NESTED, matches!(self.base, Base::Template(_))),
            (feature::TEMPLATES_LOGIN, matches!(self.base, Base::Image(_, Some(_)))),
            (feature::TEMPLATES_READY, self.ready.is_some()),
            (feature::TEMPLATES_SIZE, self.size != Size::default()),
            (feature::SANDBOX_DISK, self.size.disk_mib.is_some()),
        ];
        feature::require(asked, supports)
    }

    /// For a provider whose builds reach everything.
    pub fn require_open_network(&self) -> Result<()> {
        if self.network.deny.is_empty() && self.network.allow.iter().any(|it| it.to_string() == "*")
        {
            return Ok(());
        }
        let message = "this provider cannot enforce network rules during a build; allow `*`, with no exceptions";
        Err(Failure::new(crate::FailureKind::Unsupported, "templates.network", message))
    }

    fn push(mut self, step: Result<Step>) -> Self {
        match step {
            Ok(step) if self.steps.len() < MAX_STEPS => self.steps.push(step),
            Ok(_) => {
                self.fault =
                    self.fault.or_else(|| Some(unfit("a recipe can have at most 1,000 steps")));
            }
            Err(failure) => self.fault = self.fault.or(Some(failure)),
        }
        self
    }
}

impl Step {
    fn check(&self) -> Result<()> {
        let is_line = |text: &str| !text.contains(char::is_control);
        let is_fit = match self {
            Self::Run(script) => return check_script(script),
            Self::Copy(CopyStep { source, destination, owner, mode }) => {
                is_line(source)
                    && is_line(destination)
                    && is_word(owner, ":")
                    && *mode <= Some(0o7777)
            }
            Self::Env(name, value) => {
                check_env(&BTreeMap::from([(name.clone(), value.clone())]))?;
                is_word(name, "") && is_line(value)
            }
            Self::User(name) => is_word(name, ""),
            Self::Workdir(path) => is_line(path.as_str()),
        };
        let message =
            || format!("`{:.100}` has a line break, or an invalid name or mode", self.to_string());
        is_fit.then_some(()).ok_or_else(|| unfit(message()))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Copy(copy) => write!(f, "COPY {} {}", copy.source, copy.destination),
            Self::Run(script) => write!(f, "RUN {script}"),
            Self::Env(name, _) => write!(f, "ENV {name}"),
            Self::User(name) => write!(f, "USER {name}"),
            Self::Workdir(path) => write!(f, "WORKDIR {path}"),
        }
    }
}

fn check_script(script: &str) -> Result<()> {
    let is_fit = (1..=MAX_SCRIPT_BYTES).contains(&script.len()) && !script.contains('\0');
    let message = "a script must be 1 byte to 60 KiB, with no NUL; copy a longer one in as a file";
    is_fit.then_some(()).ok_or_else(|| unfit(message))
}

fn is_word(text: &str, marks: &str) -> bool {
    let is_fit = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it) || marks.contains(it);
    (1..=512).contains(&text.len()) && !text.starts_with('-') && text.chars().all(is_fit)
}

pub(super) fn unfit(message: impl Into<String>) -> Failure {
    Failure::invalid("template.recipe", message)
}
