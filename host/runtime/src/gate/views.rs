//! The narrow views of the gate: one for each capability, with its methods in the file of its name.
//!
//! A view's field is private to `gate`, so a host function can reach through it only by a method
//! that decides first.

use super::Gate;

macro_rules! views {
    ($($(#[$doc:meta])* $name:ident: $view:ident,)*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy)]
            pub(crate) struct $view<'a> {
                pub(super) gate: &'a Gate,
            }
        )*

        impl Gate {$(
            $(#[$doc])*
            pub(crate) fn $name(&self) -> $view<'_> {
                $view { gate: self }
            }
        )*}
    };
}

views! {
    /// Snapshots, volumes and templates by name.
    artifacts: ArtifactGate,
    /// The desktop.
    desktop: DesktopGate,
    /// Files of sandboxes and volumes.
    files: FileGate,
    /// Host folders.
    folders: FolderGate,
    /// The embedder's functions.
    functions: FunctionGate,
    /// Git.
    git: GitGate,
    /// The plugin's own HTTP requests.
    http: HttpGate,
    /// The code interpreter.
    interpreter: InterpreterGate,
    /// Keys, and the sandboxes kept under them.
    kept: KeptGate,
    /// Language servers.
    language_servers: LanguageServerGate,
    /// A sandbox's timers, pauses and settings.
    lifecycle: LifecycleGate,
    /// A sandbox's egress.
    network: NetworkGate,
    /// The provider's account and services.
    platform: PlatformGate,
    /// A sandbox's ports.
    ports: PortGate,
    /// Commands, terminals and sessions.
    processes: ProcessGate,
    /// Creating, finding and destroying sandboxes.
    sandboxes: SandboxGate,
    /// Secrets that leave the host.
    secrets: SecretGate,
    /// Signed URLs and access tokens.
    sharing: SharingGate,
    /// Key-value state.
    state: StateGate,
    /// Template builds.
    templates: TemplateGate,
}
