//! Shell, file, terminal, git and code tools for an agent, in a sandbox that can last from run to run.
//!
//! The sandbox needs bash, coreutils, and GNU find and grep; some tools need git or Python.

mod checkpoints;
mod code;
mod copying;
mod diff;
mod exec;
mod files;
mod git;
mod lifecycle;
mod listing;
mod preview;
mod remotes;
mod search;
mod settings;
mod terminal;
mod terminals;
mod text;
mod workspace;

sandplug_guest::plugin! {
    tools: [
        exec::exec,
        files::read_file,
        files::write_file,
        files::edit,
        listing::list_dir,
        search::glob,
        search::grep,
        copying::copy_in,
        copying::copy_out,
        terminals::terminal_open,
        terminals::terminal_send,
        terminals::terminal_close,
        code::run_code,
        remotes::git_clone,
        git::git_status,
        diff::git_diff,
        git::git_log,
        git::git_branches,
        git::git_checkout,
        git::git_add,
        git::git_commit,
        remotes::git_pull,
        remotes::git_push,
        preview::preview,
        checkpoints::checkpoint,
        checkpoints::rollback,
        checkpoints::list_checkpoints,
        checkpoints::delete_checkpoint,
        lifecycle::pause,
        lifecycle::resume,
        lifecycle::reset,
    ],
    capabilities: [
        Sandboxes, Processes, Terminals, FilesRead, FilesWrite, FoldersRead, FoldersWrite,
        Snapshots, Ports, Kept, Secrets,
    ],
    settings: settings::Settings,
}
