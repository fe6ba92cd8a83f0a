//! Shell, file and terminal tools for an agent, in a sandbox that can last from run to run.
//!
//! The sandbox needs only bash, coreutils, and GNU find and grep.

mod checkpoints;
mod edit;
mod exec;
mod files;
mod lifecycle;
mod preview;
mod search;
mod terminal;
mod terminals;
mod text;
mod workspace;

sandplug_guest::plugin! {
    tools: [
        exec::exec,
        files::read_file,
        files::write_file,
        edit::edit,
        files::list_dir,
        search::glob,
        search::grep,
        terminals::terminal_open,
        terminals::terminal_send,
        terminals::terminal_close,
        preview::preview,
        checkpoints::checkpoint,
        checkpoints::rollback,
        checkpoints::list_checkpoints,
        checkpoints::delete_checkpoint,
        lifecycle::pause,
        lifecycle::resume,
        lifecycle::reset,
    ],
    capabilities: [Sandboxes, Processes, Terminals, FilesRead, FilesWrite, Snapshots, Ports, Kept],
}
