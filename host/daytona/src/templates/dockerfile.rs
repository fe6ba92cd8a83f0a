//! A recipe as a Dockerfile, in which no text of the recipe's can become an instruction.

use std::collections::BTreeMap;

use sandplug_remote::idempotency_key;
use sandplug_sandbox::{
    Result,
    templates::{Bundle, Recipe, Step},
};
use serde_json::json;

/// Every provider's commands run as `user`, whom most images lack.
const ADD_USER: &str =
    "id -u user >/dev/null 2>&1 || useradd --create-home user || adduser -D user";
/// The format of Daytona's log is not published, so each script says which step it is.
const MARK: &str = "sandplug step ";

/// A copy's files are under its index in the context.
pub(super) fn write(
    base: &str,
    recipe: &Recipe,
    bundles: &BTreeMap<usize, Bundle>,
) -> Result<String> {
    let shell = |script: &str| json!(["/bin/sh", "-c", script]);
    // There is no switch for the cache, but nothing after a new command is cached.
    let salt = if recipe.skip_cache { format!(" # {}", idempotency_key()?) } else { String::new() };
    let opening = format!(
        "FROM {base}\nUSER root\nRUN {}\nUSER user\nWORKDIR /home/user",
        shell(&format!("{ADD_USER}{salt}"))
    );
    let steps = recipe.steps().iter().enumerate().map(|(index, step)| match step {
        Step::Run(script) => {
            format!("RUN {}", shell(&format!("echo {MARK}{}\n{script}", index + 1)))
        }
        Step::Env(name, value) => format!(r#"ENV {name}="{}""#, escape(value, r#"\""#)),
        Step::User(name) => format!("USER {name}"),
        Step::Workdir(path) => format!("WORKDIR {}", literal(path.as_str())),
        Step::Copy(copy) => {
            let mode = copy.mode.map(|mode| format!(" --chmod={mode:04o}")).unwrap_or_default();
            let destination = literal(&copy.destination);
            let paths = if bundles.get(&index).is_some_and(Bundle::is_single) {
                json!([format!("{index}/*"), destination])
            } else {
                json!([format!("{index}/"), format!("{}/", destination.trim_end_matches('/'))])
            };
            format!("COPY --chown={}{mode} {paths}", copy.owner)
        }
        _ => unreachable!("`Recipe::check` refuses a step that this provider lacks"),
    });
    let start = recipe.start.as_ref().map(|script| format!("ENTRYPOINT {}", shell(script)));
    Ok([opening].into_iter().chain(steps).chain(start).collect::<Vec<_>>().join("\n") + "\n")
}

fn literal(path: &str) -> String {
    escape(path, r#"\"'$"#)
}

fn escape(text: &str, special: &str) -> String {
    text.chars()
        .flat_map(|it| special.contains(it).then_some('\\').into_iter().chain([it]))
        .collect()
}

/// The index of the last step that a part of the log names.
pub(super) fn last_step(log: &str) -> Option<usize> {
    let (_, rest) = log.rsplit_once(MARK)?;
    rest.split(|it: char| !it.is_ascii_digit()).next()?.parse::<usize>().ok()?.checked_sub(1)
}
