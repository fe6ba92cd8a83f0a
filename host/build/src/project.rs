//! A plugin's folder, and its `sandplug.toml`.

use std::{
    fs,
    path::{self, Path, PathBuf},
    process,
};

use serde::Deserialize;

use crate::{
    Error, Language,
    assets::{self, Templates},
    context::{BuildContext, write_if_changed},
    error::{At, Result},
    sources,
};

const FILE: &str = "sandplug.toml";
const VERSION: u32 = 1;

/// A folder that builds into one plugin.
#[derive(Clone, Debug)]
pub struct Project {
    folder: PathBuf,
    name: String,
    language: Language,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    version: u32,
    name: String,
    language: Language,
}

impl Project {
    /// Makes a plugin with a tool, a policy and a test. It is named after `folder`,
    /// which must be new or hold nothing but hidden files. No file is overwritten.
    pub fn create(folder: &Path, language: Language) -> Result<Self> {
        let folder = folder.canonicalize().or_else(|_| path::absolute(folder)).at(folder)?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        check_name(&name)
            .map_err(|fix| Error::Project(format!("{fix}. A plugin is named after its folder")))?;

        let fill =
            |text: &str| text.replace("__plugin__", &name).replace("__language__", language.name());
        let own = assets::under::<Templates>(&format!("{}/", language.name()));
        let files: Vec<_> = (assets::under::<Templates>("common/").into_iter().chain(own))
            .map(|(path, text)| (folder.join(path), text))
            .collect();

        let present = fs::read_dir(&folder).into_iter().flatten().flatten();
        let visible =
            present.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let clashing = files.iter().map(|(path, _)| path.clone()).filter(|path| path.exists());
        if let Some(path) = visible.map(|entry| entry.path()).chain(clashing).next() {
            let message =
                format!("{} already exists; choose a new or empty folder", path.display());
            return Err(Error::Project(message));
        }
        for (path, text) in files {
            write_if_changed(&path, fill(&String::from_utf8_lossy(&text)).as_bytes())?;
        }
        Ok(Self { folder, name, language })
    }

    /// The project in `folder`, or in the nearest folder above it.
    pub fn open(folder: &Path) -> Result<Self> {
        let unusable =
            |path: &Path, reason| Error::Project(format!("{}: {reason}", path.display()));
        let start = folder.canonicalize().map_err(|error| unusable(folder, error.to_string()))?;
        let folder =
            start.ancestors().find(|folder| folder.join(FILE).exists()).ok_or_else(|| {
                unusable(
                    &start,
                    format!(
                        "no {FILE} in this folder or its parents; `sandplug new` makes a project"
                    ),
                )
            })?;
        let file = folder.join(FILE);
        let Settings { name, language, .. } =
            read(&file).map_err(|reason| unusable(&file, reason))?;
        Ok(Self { folder: folder.into(), name, language })
    }

    /// Where it is, as an absolute path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The plugin's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it is written in.
    pub fn language(&self) -> Language {
        self.language
    }

    /// Lays out the SDK and its bindings, for editors and linters, without building.
    ///
    /// The pinned tools that this takes are installed under `cache`, once for all projects.
    pub fn prepare(&self, cache: &Path) -> Result {
        self.language.recipe().prepare(&BuildContext::enter(self, cache)?)
    }

    /// Prepares and builds it, and returns the path of `NAME.wasm` in its folder.
    ///
    /// The tools' messages go to stderr. A failed build leaves the last good plugin in place.
    pub fn build(&self, cache: &Path) -> Result<PathBuf> {
        self.draft(cache)?.keep()
    }

    /// Builds it, and leaves `NAME.wasm` as it is, so that the result can be checked first.
    ///
    /// With the same inputs, the result is the same bytes.
    pub fn draft(&self, cache: &Path) -> Result<Draft> {
        let (context, recipe) = (BuildContext::enter(self, cache)?, self.language.recipe());
        recipe.prepare(&context)?;
        let component = context.path("plugin.wasm");
        recipe.build(&context, &component)?;
        let wasm = fs::read(&component).at(&component)?;
        Ok(Draft { wasm, staged: context.path("staged"), path: self.plugin_path() })
    }

    /// Something that differs once a file has been saved, outside the `excluded` folders.
    pub fn revision(&self, excluded: &[PathBuf]) -> impl PartialEq + Send + use<> {
        let mut files = sources::under(&self.folder);
        files.retain(|path| {
            *path != self.plugin_path() && !excluded.iter().any(|it| path.starts_with(it))
        });
        let facts = |path: &Path| path.metadata().ok().map(|it| (it.len(), it.modified().ok()));
        files.into_iter().map(|path| (facts(&path), path)).collect::<Vec<_>>()
    }

    pub(crate) fn plugin_path(&self) -> PathBuf {
        self.folder.join(format!("{}.wasm", self.name))
    }
}

/// A plugin that has been built, and has not yet taken the place of the last one.
pub struct Draft {
    wasm: Vec<u8>,
    staged: PathBuf,
    path: PathBuf,
}

impl Draft {
    /// The component.
    pub fn wasm(&self) -> &[u8] {
        &self.wasm
    }

    /// Makes it `NAME.wasm`, whole or not at all, and returns that path.
    pub fn keep(self) -> Result<PathBuf> {
        if !fs::read(&self.path).is_ok_and(|last| last == self.wasm) {
            let staged = self.staged.with_extension(process::id().to_string());
            fs::write(&staged, &self.wasm).at(&staged)?;
            fs::rename(staged, &self.path).at(&self.path)?;
        }
        Ok(self.path)
    }
}

fn read(file: &Path) -> std::result::Result<Settings, String> {
    let text = fs::read_to_string(file).map_err(|error| error.to_string())?;
    let settings: Settings = toml::from_str(&text).map_err(|error| error.to_string())?;
    if settings.version != VERSION {
        return Err(format!("this `sandplug` reads version {VERSION} only; upgrade it"));
    }
    check_name(&settings.name)?;
    Ok(settings)
}

/// The name becomes a file, a crate, a Go module and an npm package, so it must suit them all.
fn check_name(name: &str) -> std::result::Result<(), String> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
    if name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(plain)
    {
        return Ok(());
    }
    Err(format!(
        "`{name}` cannot name a plugin: use up to 64 lower-case letters, digits, `-` or `_`, \
         starting with a letter"
    ))
}
