//! Shell, file and terminal tools for an agent, all in one sandbox.
//!
//! The sandbox needs only bash, coreutils, and GNU find and grep.

mod edit;
mod exec;
mod files;
mod search;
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
        workspace::reset,
    ],
    capabilities: [Sandboxes, Processes, Terminals, FilesRead, FilesWrite],
}
