//! Running a recipe's steps, from the last one that is cached.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use sha2::{Digest, Sha256};

use super::{
    ImageLayer, LAYER_PREFIX, Layered, built, copy, index, index::Built, is_plain, layer_id,
    shell::Shell,
};
use crate::{
    Command, Failure, FailureKind, ProcessEvent, Result, Sandbox, SandboxSpec,
    templates::{Base, Bundle, Content, Journal, Recipe, Step},
};

const LONGEST_BUILD: Duration = Duration::from_hours(1);

pub(super) async fn build(
    provider: &dyn Layered,
    name: &str,
    recipe: &Recipe,
    journal: &mut Journal<'_>,
) -> Result<()> {
    let (base, image) = find_base(provider, &recipe.base, journal).await?;
    let mut shell = Shell::default();
    shell.env = base.shell.env;
    let bundles = Arc::new(recipe.bundles().await?);
    let layers = {
        let (origin, recipe, bundles) =
            (format!("{:?} {shell:?}", base.layer), recipe.clone(), Arc::clone(&bundles));
        let naming = tokio::task::spawn_blocking(move || name_layers(&origin, &recipe, &bundles));
        naming
            .await
            .map_err(io::Error::other)
            .flatten()
            .map_err(|error| Failure::file("the context", &error))?
    };
    let wanted = base.layer.iter().chain(layers.values()).cloned().collect();
    index(provider).await?.change(name, |entry| entry.layers = wanted)?;

    let mut spec = SandboxSpec::default().lifetime(LONGEST_BUILD);
    spec.network = recipe.network.clone();
    let mut done = 0;
    let candidates = layers.iter().rev().map(|(index, layer)| (index + 1, layer));
    for (steps, layer) in candidates.chain(base.layer.iter().map(|layer| (0, layer))) {
        if let Some(id) = layer_id(provider, layer).await? {
            (spec.snapshot, done) = (Some(id), steps);
            break;
        }
    }

    let unsaved = base.layer.as_ref().filter(|_| spec.snapshot.is_none());
    if unsaved.is_some() {
        spec.template = image.ok_or_else(base_changed)?;
    }

    let mut builder = BuildSandbox(Some(provider.create_plain(&spec).await?));
    let building = async {
        let sandbox = builder.0.as_deref().ok_or_else(|| Failure::gone(name))?;
        if let Some(layer) = unsaved {
            // If its tag has moved meanwhile, this sandbox has another image than the name says.
            if find_base(provider, &recipe.base, journal).await?.0.layer != base.layer {
                return Err(base_changed());
            }
            save(provider, sandbox, layer).await?;
        }
        let usual = usual_variables(sandbox, recipe).await?;
        for (index, step) in recipe.steps().iter().enumerate() {
            let (place, layer) = (recipe.name_of(index), layers.get(&index));
            journal.write(&format!(
                "{place}{}\n",
                if index < done && layer.is_some() { ": cached" } else { "" }
            ));
            shell.note(step, &usual)?;
            let Some(layer) = layer.filter(|_| index >= done) else { continue };
            let taken = take(sandbox, step, &shell, bundles.get(&index), journal).await;
            taken.map_err(|failure| journal.failure(&place, failure))?;
            save(provider, sandbox, layer).await?;
        }
        let booted = shell.boot(sandbox, recipe.start.as_deref(), recipe.ready.as_deref()).await;
        booted.map_err(|failure| journal.failure("its start or ready command", failure))
    };
    let outcome = building.await;
    outcome.and(builder.clear().await)?;

    let layer = layers.into_values().next_back().or(base.layer);
    let built = Built { layer, shell, start: recipe.start.clone(), ready: recipe.ready.clone() };
    index(provider).await?.change(name, |entry| entry.built = Some(built))
}

/// What a build starts from, and the template to make its layer of, if the build must make that.
async fn find_base(
    provider: &dyn Layered,
    base: &Base,
    journal: &mut Journal<'_>,
) -> Result<(Built, Option<String>)> {
    let template = match base {
        Base::Template(name) if is_plain(name) => name.clone(),
        Base::Template(name) => return Ok((built(provider, name).await?, None)),
        Base::Image(name, _) => provider.template_for_image(name)?,
    };
    let journal = Mutex::new(journal);
    let log = |text: &str| journal.lock().unwrap_or_else(PoisonError::into_inner).write(text);
    let (layer, template) = match provider.image_layer(&template, &log).await? {
        ImageLayer::None => (None, None),
        ImageLayer::Snapshot(name) => (Some(name), None),
        ImageLayer::Image(id) => (Some(layer_name(Sha256::new_with_prefix(id))), Some(template)),
    };
    Ok((Built { layer, ..Built::default() }, template))
}

fn base_changed() -> Failure {
    let message = "the template's base has just been removed or replaced; build it again";
    Failure::new(FailureKind::Conflict, "template.not-found", message)
}

async fn save(provider: &dyn Layered, sandbox: &dyn Sandbox, layer: &str) -> Result<()> {
    match provider.snapshots()?.create(sandbox.id(), layer, None).await {
        // Another build has made the same.
        Err(failure) if failure.code() != "snapshot.exists" => Err(failure),
        _ => Ok(()),
    }
}

fn layer_name(digest: Sha256) -> String {
    format!("{LAYER_PREFIX}{:.48}", hex::encode(digest.finalize()))
}

/// The sandbox of a build, which ends with it even if that is dropped.
struct BuildSandbox(Option<Arc<dyn Sandbox>>);

impl BuildSandbox {
    async fn clear(&mut self) -> Result<()> {
        if let Some(sandbox) = &self.0 {
            sandbox.destroy().await?;
        }
        self.0 = None;
        Ok(())
    }
}

impl Drop for BuildSandbox {
    fn drop(&mut self) {
        if let Some((sandbox, runtime)) =
            self.0.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            runtime.spawn(async move { sandbox.destroy().await });
        }
    }
}

/// A name for each step that may change files, by its index.
fn name_layers(
    origin: &str,
    recipe: &Recipe,
    bundles: &BTreeMap<usize, Bundle>,
) -> io::Result<BTreeMap<usize, String>> {
    // What a build with more egress has fetched is not for one with less.
    let salt = recipe.skip_cache.then(SystemTime::now);
    let mut digest = Sha256::new_with_prefix(format!("{origin} {:?} {salt:?}", recipe.network));
    let mut layers = BTreeMap::new();
    for (index, step) in recipe.steps().iter().enumerate() {
        digest.update(format!("{step:?}"));
        for (bundle, item) in bundles
            .get(&index)
            .into_iter()
            .flat_map(|it| it.items.iter().map(move |item| (it, item)))
        {
            digest.update(format!("{:?} {}", item.landing, item.mode));
            match &item.content {
                Content::File(part) => {
                    digest.update((part.end - part.start).to_le_bytes());
                    bundle.spool.read(part, |file| io::copy(file, &mut HashWriter(&mut digest)))?;
                }
                other => digest.update(format!("{other:?}")),
            }
        }
        if !matches!(step, Step::Env(..) | Step::User(_)) {
            layers.insert(index, layer_name(digest.clone()));
        }
    }
    Ok(layers)
}

struct HashWriter<'a>(&'a mut Sha256);

impl io::Write for HashWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn usual_variables(
    sandbox: &dyn Sandbox,
    recipe: &Recipe,
) -> Result<BTreeMap<String, String>> {
    let output = sandbox.processes()?.run(&Command::new(["env", "-0"])).await?;
    let expands = |step: &Step| matches!(step, Step::Env(_, value) if value.contains('$'));
    if !output.status.success() && recipe.steps().iter().any(expands) {
        let message = "the image has no `env` program, which is needed to expand `$` in a variable; write the value out in full";
        return Err(Failure::new(FailureKind::Failed, "template.build-failed", message));
    }
    let listed = String::from_utf8_lossy(&output.stdout);
    let pairs = listed.split('\0').filter_map(|pair| pair.split_once('='));
    Ok(pairs.map(|(name, value)| (name.into(), value.into())).collect())
}

async fn take(
    sandbox: &dyn Sandbox,
    step: &Step,
    shell: &Shell,
    bundle: Option<&Bundle>,
    journal: &mut Journal<'_>,
) -> Result<()> {
    match (step, bundle) {
        (Step::Copy(step), Some(bundle)) => copy::copy(sandbox, step, bundle).await,
        (Step::Workdir(path), _) => copy::make_workdir(sandbox, path, shell.user()).await,
        (Step::Run(script), _) => {
            run(sandbox, &shell.command(&format!("exec 2>&1\n{script}"))?, journal).await
        }
        _ => Ok(()),
    }
}

async fn run(sandbox: &dyn Sandbox, command: &Command, journal: &mut Journal<'_>) -> Result<()> {
    let process = sandbox.processes()?.spawn(command).await?;
    loop {
        match process.read(1 << 16).await? {
            ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) => {
                journal.write(&String::from_utf8_lossy(&bytes));
            }
            ProcessEvent::Exited(status) if status.success() => return Ok(()),
            ProcessEvent::Exited(status) => {
                let how = status
                    .code
                    .map_or("it was killed".into(), |code| format!("it exited with {code}"));
                return Err(Failure::new(FailureKind::Failed, "template.build-failed", how));
            }
            ProcessEvent::Dropped(_) | ProcessEvent::Interrupted => {
                journal.write("[some output is missing]\n");
            }
        }
    }
}
