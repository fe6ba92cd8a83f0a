//! The SDK scenario: a tool for each part of an SDK, with plain JSON results.
//!
//! A guest in another language has the same tools and gives the same results,
//! so that one set of assertions checks every SDK.

mod agents;
mod failures;
mod files;
mod kept;
mod lasting;
mod platform;
mod processes;
mod remainder;
mod runtime;
mod settings;
mod workbench;

use sandplug_guest::{Failure, Result, Sandbox, supports};

sandplug_guest::plugin! {
    tools: [
        processes::commands,
        processes::streaming,
        processes::live,
        processes::signals,
        processes::terminal,
        processes::parallel,
        processes::timeout,
        files::files,
        files::watch,
        files::big_file,
        files::whole_file,
        files::folders,
        failures::denial,
        failures::fail,
        failures::panic,
        runtime::sandboxes,
        runtime::random,
        runtime::leak,
        runtime::report,
        runtime::echo,
        settings::configured,
        lasting::rest,
        lasting::amend,
        lasting::copy,
        lasting::volume,
        lasting::serve,
        platform::session,
        platform::find,
        platform::share,
        platform::place,
        kept::workspace,
        kept::forget,
        kept::borrow,
        kept::remember,
        agents::git,
        agents::cells,
        agents::outside,
        workbench::template,
        workbench::desktop,
        workbench::complete,
        workbench::account,
        remainder::vendor,
        remainder::remainder,
    ],
    capabilities: [
        Sandboxes,
        Processes,
        Terminals,
        FilesRead,
        FilesWrite,
        FolderRead("data"),
        FolderWrite("data"),
        Snapshots,
        Volumes,
        Ports,
        Sharing,
        Kept,
        State,
        Http,
        Secret("token"),
        Functions,
        Templates,
        Platform,
        Account,
    ],
    settings: settings::Settings,
}

fn in_sandbox<T>(job: impl FnOnce(&Sandbox) -> Result<T>) -> Result<T> {
    Sandbox::options().with_sandbox(job)
}

fn if_supported<T>(feature: &str, job: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    supports(feature).then(job).transpose()
}

fn code_of<T>(result: Result<T, Failure>) -> Option<String> {
    result.err().map(|failure| failure.code().into())
}
