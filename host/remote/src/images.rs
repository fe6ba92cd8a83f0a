//! `oci://` templates, on a platform that starts sandboxes only from templates of its own.

use std::time::Duration;

use sandplug_sandbox::{
    Failure, FailureKind, Network, Result, SandboxSpec, Templates,
    templates::{Log, Recipe},
};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};

/// How long another host's build of the same image is waited for.
const LONGEST_WAIT: Duration = Duration::from_mins(30);
const PAUSE: Duration = Duration::from_secs(1);

/// Creates a sandbox with `create`. An image is built into a template if the account has none yet.
pub async fn create<T, F: Future<Output = Result<T>>>(
    templates: &dyn Templates,
    spec: &SandboxSpec,
    create: impl Fn(SandboxSpec) -> F,
) -> Result<T> {
    let create = |spec| Box::pin(create(spec));
    let Some((_, name)) = image_and_name(&spec.template) else { return create(spec.clone()).await };
    if spec.snapshot.is_some() {
        return create(spec.clone().template("base")).await;
    }
    let from_template = spec.clone().template(name);
    match create(from_template.clone()).await {
        Err(failure) if failure.code() == "template.not-found" => {
            prepare(templates, &spec.template, &|_| ()).await?;
            create(from_template).await
        }
        created => created,
    }
}

/// [`Provider::prepare`](sandplug_sandbox::Provider::prepare).
pub async fn prepare(templates: &dyn Templates, template: &str, log: Log<'_>) -> Result<()> {
    let Some((image, name)) = image_and_name(template) else { return Ok(()) };
    let (mut recipe, started) = (Recipe::from_image(image), Instant::now());
    // It has no steps, so only the platform's own work gets this.
    recipe.network = Network::parse(&["*"], &[""; 0])?;
    while started.elapsed() < LONGEST_WAIT {
        let known = templates.list(&name).await?.into_iter().find(|it| it.name == name);
        match known.as_ref().map(|it| it.status.as_str()) {
            Some("ready") => return Ok(()),
            Some("error" | "failed") => templates.delete(&name).await?,
            Some(_) => {
                sleep(PAUSE).await;
                continue;
            }
            None => {}
        }
        match templates.build(&name, &recipe, log).await {
            Err(failure) if failure.code() == "template.exists" => sleep(PAUSE).await,
            built => return built,
        }
    }
    let message = format!(
        "{template} is still being built; if the build is stuck, delete the template `{name}`"
    );
    Err(Failure::new(FailureKind::Timeout, "template.not-ready", message))
}

fn image_and_name(template: &str) -> Option<(&str, String)> {
    let image = template.strip_prefix("oci://")?;
    Some((image, format!("sandplug-image-{:.32}", hex::encode(Sha256::digest(image)))))
}
