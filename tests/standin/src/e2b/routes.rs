//! The list of routes. One that is missing here is not served, so the list cannot fall behind.

const ROUTES: &[(&str, &str)] = &[
    ("POST", "/v2/sandboxes"),
    ("GET", "/v2/sandboxes"),
    ("POST", "/v2/sandboxes/{id}/connect"),
    ("GET", "/sandboxes/{id}"),
    ("DELETE", "/sandboxes/{id}"),
    ("POST", "/sandboxes/{id}/timeout"),
    ("POST", "/sandboxes/{id}/pause"),
    ("PUT", "/sandboxes/{id}/paused-retention"),
    ("PUT", "/sandboxes/{id}/network"),
    ("POST", "/sandboxes/{id}/fork"),
    ("POST", "/sandboxes/{id}/snapshots"),
    ("GET", "/sandboxes/{id}/metrics"),
    ("GET", "/v2/sandboxes/{id}/logs"),
    ("GET", "/snapshots"),
    ("DELETE", "/templates/{id}"),
    ("POST", "/volumes"),
    ("GET", "/volumes"),
    ("GET", "/volumes/{id}"),
    ("DELETE", "/volumes/{id}"),
    ("GET", "/volumecontent/{id}/path"),
    ("PATCH", "/volumecontent/{id}/path"),
    ("DELETE", "/volumecontent/{id}/path"),
    ("GET", "/volumecontent/{id}/dir"),
    ("POST", "/volumecontent/{id}/dir"),
    ("GET", "/volumecontent/{id}/file"),
    ("PUT", "/volumecontent/{id}/file"),
    ("POST", "/execute"),
    ("POST", "/contexts"),
    ("GET", "/contexts"),
    ("DELETE", "/contexts/{id}"),
    ("POST", "/contexts/{id}/restart"),
    ("GET", "/health"),
    ("GET", "/files"),
    ("POST", "/files"),
    ("POST", "/process.Process/Start"),
    ("POST", "/process.Process/Connect"),
    ("POST", "/process.Process/List"),
    ("POST", "/process.Process/SendInput"),
    ("POST", "/process.Process/StreamInput"),
    ("POST", "/process.Process/CloseStdin"),
    ("POST", "/process.Process/SendSignal"),
    ("POST", "/process.Process/Update"),
    ("POST", "/filesystem.Filesystem/Stat"),
    ("POST", "/filesystem.Filesystem/MakeDir"),
    ("POST", "/filesystem.Filesystem/Move"),
    ("POST", "/filesystem.Filesystem/Remove"),
    ("POST", "/filesystem.Filesystem/ListDir"),
    ("POST", "/filesystem.Filesystem/WatchDir"),
    ("POST", "/filesystem.Filesystem/CreateWatcher"),
    ("POST", "/filesystem.Filesystem/GetWatcherEvents"),
    ("POST", "/filesystem.Filesystem/RemoveWatcher"),
];

/// The method and path of every route that is served. `{id}` stands for any id.
pub fn routes() -> Vec<(&'static str, &'static str)> {
    ROUTES.to_vec()
}

pub(super) fn has(method: &str, path: &str) -> bool {
    crate::server::find_route(ROUTES, method, path).is_some()
}
