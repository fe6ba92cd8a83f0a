//! The names that [`Provider::supports`](crate::Provider::supports) answers to.

/// Running commands.
pub const PROCESSES: &str = "processes";
/// Running a command as a given user.
pub const PROCESSES_USER: &str = "processes.user";
/// Running commands on a pseudo-terminal.
pub const TERMINALS: &str = "terminals";
/// Reading and writing files.
pub const FILES: &str = "files";
/// Using files as a given user.
pub const FILES_USER: &str = "files.user";
/// Watching a folder for changes.
pub const FILES_WATCH: &str = "files.watch";
/// Choosing or capping a sandbox's processors.
pub const SANDBOX_CPUS: &str = "sandbox.cpus";
/// Choosing or capping a sandbox's memory.
pub const SANDBOX_MEMORY: &str = "sandbox.memory";
/// Choosing a sandbox's disk size.
pub const SANDBOX_DISK: &str = "sandbox.disk";
/// Keeping a sandbox's disk under a ceiling.
pub const SANDBOX_MAX_DISK: &str = "sandbox.max-disk";
/// Letting a sandbox reach listed hosts.
pub const SANDBOX_NETWORK: &str = "sandbox.network";
/// Changing a sandbox's labels.
pub const SANDBOX_RELABEL: &str = "sandbox.relabel";
/// Changing a sandbox's variables.
pub const SANDBOX_UPDATE_ENV: &str = "sandbox.update-env";
/// Pausing, stopping and resuming, on request or at the timeout.
pub const LIFECYCLE: &str = "lifecycle";
/// Changing, after the create, what happens at the timeout and whether a request wakes it.
pub const LIFECYCLE_CHANGE: &str = "lifecycle.change";
/// An idle timer.
pub const LIFECYCLE_IDLE: &str = "lifecycle.idle";
/// Choosing how long a resting sandbox is kept.
pub const LIFECYCLE_RETENTION: &str = "lifecycle.retention";
/// Resuming a paused sandbox when a request reaches it.
pub const LIFECYCLE_WAKE: &str = "lifecycle.wake";
/// Snapshots and forks.
pub const SNAPSHOTS: &str = "snapshots";
/// Snapshots and forks with the running processes.
pub const SNAPSHOTS_MEMORY: &str = "snapshots.memory";
/// Forks without the running processes.
pub const FORKS_WITHOUT_MEMORY: &str = "forks.files-only";
/// Volumes.
pub const VOLUMES: &str = "volumes";
/// Using a volume's content with no sandbox.
pub const VOLUMES_FILES: &str = "volumes.files";
/// Reaching a sandbox's ports.
pub const PORTS: &str = "ports";
/// Metrics and logs.
pub const TELEMETRY: &str = "telemetry";
/// Reading a process's output again from its start, also after its end.
pub const PROCESSES_REPLAY: &str = "processes.replay";
/// Shell sessions.
pub const SESSIONS: &str = "processes.sessions";
/// Running cells of code that share their variables.
pub const INTERPRETER: &str = "interpreter";
/// Choosing a sandbox's region.
pub const SANDBOX_REGION: &str = "sandbox.region";
/// Cheaper capacity, which the provider may take back.
pub const SANDBOX_SPOT: &str = "sandbox.spot";
/// Sandboxes with no lasting disk.
pub const SANDBOX_EPHEMERAL: &str = "sandbox.ephemeral";
/// Sandboxes with GPUs.
pub const SANDBOX_GPUS: &str = "sandbox.gpus";
/// Sandboxes that run macOS.
pub const SANDBOX_MACOS: &str = "sandbox.macos";
/// Pausing a sandbox that has volumes.
pub const VOLUMES_PAUSE: &str = "volumes.pause";
/// The output of the program that a sandbox's template starts.
pub const TELEMETRY_ENTRYPOINT: &str = "telemetry.entrypoint";
/// The output of the build of a sandbox's template.
pub const TELEMETRY_BUILD: &str = "telemetry.build";
/// Signed URLs for files.
pub const SHARING: &str = "sharing";
/// Signed URLs for ports.
pub const SHARING_PORTS: &str = "sharing.ports";
/// Retiring signed URLs.
pub const SHARING_REVOKE: &str = "sharing.revoke";
/// Scoped access tokens.
pub const SHARING_TOKENS: &str = "sharing.tokens";
/// Users with their own ids and permissions, not just their own names.
pub const SEPARATE_USERS: &str = "users.separate";
/// Building templates.
pub const TEMPLATES: &str = "templates";
/// Building on an image from a registry.
pub const TEMPLATES_IMAGES: &str = "templates.images";
/// Building on another template.
pub const TEMPLATES_NESTED: &str = "templates.nested";
/// Building on an image that needs a login.
pub const TEMPLATES_LOGIN: &str = "templates.login";
/// A command that says when a template has started.
pub const TEMPLATES_READY: &str = "templates.ready";
/// Giving a template its sandboxes' size.
pub const TEMPLATES_SIZE: &str = "templates.size";
/// A screen, a mouse and a keyboard.
pub const DESKTOP: &str = "desktop";
/// Holding a mouse button down.
pub const DESKTOP_HOLD: &str = "desktop.hold";
/// Watching the screen in a browser.
pub const DESKTOP_STREAM: &str = "desktop.stream";
/// The desktop's own processes.
pub const DESKTOP_HELPERS: &str = "desktop.helpers";
/// The accessibility tree.
pub const DESKTOP_ACCESSIBILITY: &str = "desktop.accessibility";
/// Recording the screen.
pub const DESKTOP_RECORDING: &str = "desktop.recording";
/// The state of Docker in a sandbox.
pub const DOCKER: &str = "services.docker";
/// Variables, usage, and joining files, by the provider's agent.
pub const AGENT: &str = "services.agent";
/// An MCP endpoint in a sandbox.
pub const MCP: &str = "services.mcp";
/// Fetching others' changes to a mounted volume.
pub const VOLUMES_PULL: &str = "volumes.pull";
/// Listing and withdrawing the ports that have URLs.
pub const PORTS_EXPOSED: &str = "ports.exposed";
/// Headers that the provider adds to a sandbox's requests.
pub const OUTBOUND_HEADERS: &str = "outbound.headers";
/// Workload identity tokens.
pub const OUTBOUND_IDENTITY: &str = "outbound.identity";
/// A proxy of one's own for a sandbox's connections.
pub const OUTBOUND_PROXY: &str = "outbound.proxy";
/// Platform secrets as placeholders in variables.
pub const OUTBOUND_SECRETS: &str = "outbound.secrets";
/// The host's secrets as placeholders in variables.
pub const OUTBOUND_PLACEHOLDERS: &str = "outbound.placeholders";
/// Telling where a sandbox has tried to connect.
pub const NETWORK_LOG: &str = "network.log";
/// Raw members of the vendor's create request.
pub const VENDOR_OPTIONS: &str = "sandbox.vendor-options";
/// The platform's secrets.
pub const ACCOUNT_SECRETS: &str = "account.secrets";
/// All of the account's templates.
pub const ACCOUNT_TEMPLATES: &str = "account.templates";
/// Templates' tags.
pub const ACCOUNT_TAGS: &str = "account.tags";
/// Lifecycle events.
pub const ACCOUNT_EVENTS: &str = "account.events";
/// Webhooks.
pub const ACCOUNT_WEBHOOKS: &str = "account.webhooks";
/// The team's metrics.
pub const ACCOUNT_METRICS: &str = "account.metrics";

/// Every feature that this version knows.
pub const ALL: &[&str] = &[
    PROCESSES,
    PROCESSES_USER,
    TERMINALS,
    FILES,
    FILES_USER,
    FILES_WATCH,
    SANDBOX_CPUS,
    SANDBOX_MEMORY,
    SANDBOX_DISK,
    SANDBOX_MAX_DISK,
    SANDBOX_NETWORK,
    SANDBOX_RELABEL,
    SANDBOX_UPDATE_ENV,
    LIFECYCLE,
    LIFECYCLE_CHANGE,
    LIFECYCLE_IDLE,
    LIFECYCLE_RETENTION,
    LIFECYCLE_WAKE,
    SNAPSHOTS,
    SNAPSHOTS_MEMORY,
    FORKS_WITHOUT_MEMORY,
    VOLUMES,
    VOLUMES_FILES,
    PORTS,
    TELEMETRY,
    PROCESSES_REPLAY,
    SESSIONS,
    INTERPRETER,
    SANDBOX_REGION,
    SANDBOX_SPOT,
    SANDBOX_EPHEMERAL,
    SANDBOX_GPUS,
    SANDBOX_MACOS,
    VOLUMES_PAUSE,
    TELEMETRY_ENTRYPOINT,
    TELEMETRY_BUILD,
    SHARING,
    SHARING_PORTS,
    SHARING_REVOKE,
    SHARING_TOKENS,
    SEPARATE_USERS,
    TEMPLATES,
    TEMPLATES_IMAGES,
    TEMPLATES_NESTED,
    TEMPLATES_LOGIN,
    TEMPLATES_READY,
    TEMPLATES_SIZE,
    DESKTOP,
    DESKTOP_HOLD,
    DESKTOP_STREAM,
    DESKTOP_HELPERS,
    DESKTOP_ACCESSIBILITY,
    DESKTOP_RECORDING,
    DOCKER,
    AGENT,
    MCP,
    VOLUMES_PULL,
    PORTS_EXPOSED,
    OUTBOUND_HEADERS,
    OUTBOUND_IDENTITY,
    OUTBOUND_PROXY,
    OUTBOUND_SECRETS,
    OUTBOUND_PLACEHOLDERS,
    NETWORK_LOG,
    VENDOR_OPTIONS,
    ACCOUNT_SECRETS,
    ACCOUNT_TEMPLATES,
    ACCOUNT_TAGS,
    ACCOUNT_EVENTS,
    ACCOUNT_WEBHOOKS,
    ACCOUNT_METRICS,
];

/// Refuses the first feature that is asked for and not supported.
pub(crate) fn require(
    asked: impl IntoIterator<Item = (&'static str, bool)>,
    supports: impl Fn(&str) -> bool,
) -> crate::Result<()> {
    match asked.into_iter().find(|&(name, is_asked)| is_asked && !supports(name)) {
        Some((name, _)) => {
            Err(crate::Failure::unsupported(name, "leave it out, or use another provider"))
        }
        None => Ok(()),
    }
}
