//! A first policy for a plugin, and what to know before granting it.

use humantime::format_duration;
use toml::Value;

use super::{Limits, SandboxGrant, SharingGrant, Size};
use crate::Capability::{
    self, Account, FilesRead, FilesWrite, Http, Kept, Platform, Ports, Processes, Sandboxes,
    Sharing, Snapshots, State, Templates, Terminals, Volumes,
};

pub(crate) fn suggest(requested: &[Capability]) -> String {
    let limits = Limits::default();
    let sandboxes = SandboxGrant::default();
    let mut lines = vec![
        "version = 1".to_owned(),
        "\n[limits]".into(),
        format!("memory = \"{}\"", Size(limits.memory)),
        format!("call-time = \"{}\"", format_duration(limits.call_time)),
        format!("output = \"{}\"", Size(limits.output)),
    ];
    if requested.contains(&Sandboxes) {
        lines.extend([
            "\n[sandboxes]".into(),
            format!("templates = {}", Value::from(sandboxes.templates)),
            format!("max-live = {}", sandboxes.max_live),
            format!("max-lifetime = \"{}\"", format_duration(sandboxes.max_lifetime)),
        ]);
    }
    let wanted = |capability, line: &str| requested.contains(&capability).then(|| line.to_owned());
    lines.extend(wanted(Processes, "\n[processes]"));
    lines.extend(wanted(Terminals, "\n[terminals]"));
    lines.extend(wanted(Snapshots, "\n[snapshots]"));
    lines.extend(wanted(Volumes, "\n[volumes]"));
    lines.extend(wanted(Templates, "\n[templates]\nimages = [] # the images that it may build on"));
    lines.extend(wanted(
        Platform,
        "\n[platform] # add the account's secrets and features that its sandboxes may use",
    ));
    lines.extend(wanted(Account, "\n[account] # the whole account\nread = []\nwrite = []"));
    lines.extend(wanted(Ports, "\n[ports]"));
    lines.extend(wanted(State, "\n[state]"));
    if requested.contains(&Sharing) {
        let files = requested.contains(&FilesRead) || requested.contains(&FilesWrite);
        lines.extend([
            "\n[sharing] # credentials that work for whoever holds them".into(),
            format!("files = {files}"),
            format!("ports = {}", requested.contains(&Ports)),
            "tokens = false".into(),
            format!("max-lifetime = \"{}\"", format_duration(SharingGrant::default().max_lifetime)),
        ]);
    }
    if requested.contains(&Kept) {
        lines.push("\n[kept] # how many may outlive an instance".into());
        let kinds = [Sandboxes, Snapshots, Volumes, Templates].into_iter();
        lines.extend(kinds.filter_map(|kind| wanted(kind.clone(), &format!("{kind} = 1"))));
    }

    let files =
        [wanted(FilesRead, "read = [\"/\"]"), wanted(FilesWrite, "write = [\"/home/user\"]")];
    let folders =
        ["read", "write"].map(|access| name_line(requested, &format!("folders.{access}"), access));
    for (header, keys) in [
        ("\n[files] # paths in the sandbox", files),
        ("\n[folders] # host folders, each given as `--dir NAME=PATH`", folders),
    ] {
        if keys.iter().any(Option::is_some) {
            lines.push(header.into());
            lines.extend(keys.into_iter().flatten());
        }
    }
    lines.extend(wanted(Http, "\n[http]\nallow = [] # the hosts that the plugin itself may reach"));
    lines.extend(
        name_line(requested, "functions", "allow").map(|it| format!("\n[functions]\n{it}")),
    );
    for secret in requested.iter().filter(|request| request.key() == "secrets") {
        lines.extend([
            format!("\n# [secrets.{}]", secret.name().unwrap_or("NAME")),
            "# from-env = \"VARIABLE\"".into(),
            r#"# http = { host = "HOST", header = "Authorization", format = "Bearer {}" }"#.into(),
        ]);
    }
    lines.join("\n") + "\n"
}

fn name_line(requested: &[Capability], key: &str, access: &str) -> Option<String> {
    let mut requests = requested.iter().filter(|request| request.key() == key).peekable();
    requests.peek()?;
    let names: Vec<_> = requests.filter_map(Capability::name).collect();
    let hint = if names.is_empty() { " # add their names" } else { "" };
    Some(format!("{access} = {}{hint}", Value::from(names)))
}

pub(crate) fn warnings(requested: &[Capability]) -> Vec<String> {
    let any = |keys: &[&str]| requested.iter().any(|request| keys.contains(&request.key()));
    let cautions = [
        (
            any(&["processes", "terminals"]) && any(&["files.read", "files.write"]),
            "it runs commands, which reach every file in their sandbox: \
             `[files]` is then a guard rail and not a boundary",
        ),
        (
            any(&["folders.write"]),
            "it writes to host folders: whatever you later run from one is the plugin's code",
        ),
        (
            any(&["secrets"]) && any(&["processes", "terminals"]),
            "it can read any secret that enters a sandbox, by `env`, by `git.store`, or by `git` on a \
             cloud provider: `http` and `placeholder` keep a secret out of its reach",
        ),
        (
            any(&["http"]),
            "it sends requests of its own: an allowed host can receive all that it can read",
        ),
        (
            any(&["kept"]),
            "what it keeps outlives the instance, and a provider may charge for it: \
             snapshots and volumes last until the plugin deletes them",
        ),
        (
            any(&["platform"]),
            "it uses the account's secrets, identities or vendor options: any host that its \
             sandboxes reach can be sent a granted secret, and the policy does not restrict what a vendor option does",
        ),
        (
            any(&["account"]),
            "it acts on the whole account: a granted area includes what other tenants have there",
        ),
        (
            any(&["sharing"]),
            "it makes signed URLs or tokens, which let whoever holds them into a sandbox: \
             what they do there is not checked by the policy or recorded in the audit trail",
        ),
    ];
    cautions.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect()
}
