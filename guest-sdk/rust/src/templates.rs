//! Building what sandboxes start from.

use crate::{Failure, host::templates, services::owned};

/// A base, and steps that start in `/home/user`.
#[derive(Debug)]
#[must_use]
pub struct Recipe {
    raw: templates::Recipe,
}

impl Default for Recipe {
    fn default() -> Self {
        Self { raw: templates::Recipe::new() }
    }
}

impl Recipe {
    /// Starts from the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts from a template that sandboxes may use. Default: the policy's first.
    pub fn template(self, name: &str) -> Self {
        self.raw.set_template(name);
        self
    }

    /// Starts from an image in `templates.images`.
    pub fn image(self, reference: &str) -> Self {
        self.raw.set_image(reference);
        self
    }

    /// Replaces the base, the steps and the start script by those of a Dockerfile.
    pub fn dockerfile(self, content: &str) -> Self {
        self.raw.import_dockerfile(content);
        self
    }

    /// Logs in to the image's registry with a secret, which needs that secret's `registry`.
    pub fn login(self, secret: &str) -> Self {
        self.raw.set_login(secret);
        self
    }

    /// The granted host folder that copies read. Its `.dockerignore` holds.
    pub fn context(self, folder: &str) -> Self {
        self.raw.set_context(folder);
        self
    }

    /// Copies a path or a pattern of the context. Of a folder, what it holds is copied.
    pub fn copy(self, source: &str, destination: &str) -> Self {
        self.raw.add_copy(source, destination);
        self
    }

    /// Runs a script.
    pub fn run(self, script: &str) -> Self {
        self.raw.add_run(script);
        self
    }

    /// Sets a variable. `$NAME` in its value is that variable's value.
    pub fn env(self, name: &str, value: &str) -> Self {
        self.raw.add_env(name, value);
        self
    }

    /// Changes who runs later steps. They start as `user`.
    pub fn user(self, name: &str) -> Self {
        self.raw.add_user(name);
        self
    }

    /// Changes where later steps run, and creates that folder.
    pub fn workdir(self, path: &str) -> Self {
        self.raw.add_workdir(path);
        self
    }

    /// Installs packages for all users, with `apt`, `pip`, `npm` or `bun`.
    pub fn install(self, manager: &str, packages: &[&str]) -> Self {
        self.raw.add_install(manager, &owned(packages));
        self
    }

    /// A script that runs in the background of each sandbox.
    pub fn start(self, script: &str) -> Self {
        self.raw.set_start(script);
        self
    }

    /// A script that must succeed before a sandbox counts as started.
    pub fn ready(self, script: &str) -> Self {
        self.raw.set_ready(script);
        self
    }

    /// Has every step run, though it may be cached.
    pub fn skip_cache(self) -> Self {
        self.raw.skip_cache();
        self
    }

    /// The template's name. One in use fails as `template.exists`. Default: a random one.
    pub fn name(self, name: &str) -> Self {
        self.raw.set_name(name);
        self
    }

    /// Whether the template outlives the instance. Needs `kept.templates`. Default: no.
    pub fn kept(self, kept: bool) -> Self {
        self.raw.set_kept(kept);
        self
    }

    /// Builds it, and returns the name for [`SandboxOptions::template`](crate::SandboxOptions::template).
    pub fn build(&self, mut on_log: impl FnMut(&str)) -> Result<String, Failure> {
        let build = templates::start_build(&self.raw)?;
        loop {
            let progress = build.read(u32::MAX)?;
            match progress.built {
                Some(name) => return Ok(name),
                None => on_log(&progress.log),
            }
        }
    }
}

/// The names of the instance's templates and of those that its scope keeps, in order.
pub fn list() -> Result<Vec<String>, Failure> {
    Ok(templates::list_templates()?)
}

/// Deletes one. While a sandbox uses it, some providers refuse, as `template.in-use`.
pub fn delete(name: &str) -> Result<(), Failure> {
    Ok(templates::delete_template(name)?)
}
