//! `sandplug template`.

use std::{env, fs::File, io::Read, path::PathBuf};

use sandplug::sandbox::{
    HostFolder, Templates,
    templates::{Base, Login, Recipe},
};

use crate::{
    exit::{Result, Stop},
    image::show_progress,
    interrupt::Interrupt,
    print, provider,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    provider: provider::ProviderChoice,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Build a folder's Dockerfile, and show its progress
    Build(Build),
    /// List the templates, with their status
    List {
        /// As a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Delete a template
    Delete { name: String },
}

#[derive(clap::Args)]
struct Build {
    /// What sandboxes will call it
    name: String,

    /// The context, which copies read
    #[arg(default_value = ".")]
    folder: PathBuf,

    /// The Dockerfile [default: the one in the folder]
    #[arg(long, short, value_name = "FILE")]
    file: Option<PathBuf>,

    /// Build on a template in place of the Dockerfile's image, such as `base`
    #[arg(long, value_name = "TEMPLATE", conflicts_with = "login_env")]
    base: Option<String>,

    /// The variable that holds USER:PASSWORD for the image's registry
    #[arg(long, value_name = "VARIABLE")]
    login_env: Option<String>,

    /// A script that must succeed before a sandbox counts as started
    #[arg(long, value_name = "SCRIPT")]
    ready: Option<String>,

    /// Run every step, though it may be cached
    #[arg(long)]
    no_cache: bool,
}

pub(crate) async fn template(args: Args, interrupt: &Interrupt) -> Result {
    let runtime = tokio::runtime::Handle::current().metrics();
    let tasks = runtime.num_alive_tasks();
    let outcome = interrupt.cancels(act(args)).await;
    // A local build that is dropped destroys its sandbox in a task of its own.
    for _ in 0..100 {
        if outcome.is_err() && runtime.num_alive_tasks() > tasks {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }
    outcome
}

async fn act(args: Args) -> Result {
    let provider = args.provider.connect()?;
    let templates = provider.templates()?;
    match args.action {
        Action::Build(args) => build(templates, args).await,
        Action::List { json: true } => print::json(&templates.list("").await?).await,
        Action::List { json: false } => {
            let all = templates.list("").await?;
            let width = all.iter().map(|it| it.name.len()).max().unwrap_or(0);
            let lines: Vec<_> =
                all.iter().map(|it| format!("{:width$}  {}\n", it.name, it.status)).collect();
            print::text(&lines.concat()).await
        }
        Action::Delete { name }
            if templates.list(&name).await?.iter().any(|it| it.name == name) =>
        {
            Ok(templates.delete(&name).await?)
        }
        Action::Delete { name } => Err(Stop::usage(format!("there is no template `{name}`"))),
    }
}

async fn build(templates: &dyn Templates, args: Build) -> Result {
    let unreadable =
        |path: &PathBuf, error| Stop::usage(format!("cannot read {}: {error}", path.display()));
    let file = args.file.unwrap_or_else(|| args.folder.join("Dockerfile"));
    let mut text = String::new();
    File::open(&file)
        .and_then(|file| file.take(2 << 20).read_to_string(&mut text))
        .map_err(|error| unreadable(&file, error))?;

    let mut recipe = Recipe::from_dockerfile(&text)?;
    recipe.context =
        Some(HostFolder::open(&args.folder, 0).map_err(|error| unreadable(&args.folder, error))?);
    (recipe.ready, recipe.skip_cache) = (args.ready, args.no_cache);
    if let (Some(variable), Base::Image(_, login)) = (args.login_env, &mut recipe.base) {
        let value = env::var(&variable).unwrap_or_default();
        let (username, password) = value.split_once(':').ok_or_else(|| {
            Stop::usage("set the variable that `--login-env` names to USER:PASSWORD")
        })?;
        *login = Some(Login::new(username, password));
    }
    recipe.base = args.base.map_or(recipe.base, Base::Template);

    match templates.build(&args.name, &recipe, &show_progress).await {
        Ok(()) => print::text(&format!("{}\n", args.name)).await,
        // The rest of it is the log, which has just been shown.
        Err(failure) if failure.code() == "template.build-failed" => {
            Err(Stop::failed(failure.message().lines().next().unwrap_or_default()))
        }
        Err(failure) => Err(failure.into()),
    }
}
