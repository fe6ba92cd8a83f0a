//! The one shell through which each command starts. It replaces itself with the command.
//!
//! It gives a missing program the status 127, makes a terminal raw, and removes the variables
//! that Daytona cannot: those of the image, and of the create.

use std::collections::BTreeMap;

use sandplug_sandbox::Command;

/// Followed by a variable's name, it says that the variable is to be removed if it is empty.
pub(super) const REMOVED: &str = "SANDPLUG_UNSET_";

macro_rules! prelude {
    () => {
        r#"for _m in ${!SANDPLUG_UNSET_@}; do _n=${_m#SANDPLUG_UNSET_}
[[ ${!_m} && ! ${!_n} ]] && unset -v "$_n"; unset -v "$_m"; done; unset -v _m _n
export LANG=${LANG-C.UTF-8}"#
    };
}

/// What a session runs first.
pub(super) const PRELUDE: &str = prelude!();
/// `-p` keeps it from reading `BASH_ENV`, which is the command's.
const SHELL: [&str; 3] = ["/bin/bash", "--norc", "-pc"];
const PLAIN: [&str; 2] = [concat!(prelude!(), "\nexec -- \"$@\""), "sandplug"];
/// One byte of output says that input is safe to send.
const RAW: [&str; 2] = [
    concat!(prelude!(), "\ncommand -p stty raw -echo -iexten; printf .; exec -- \"$@\""),
    "sandplug-raw",
];

pub(super) fn wrap(command: &Command) -> Vec<&str> {
    let is_raw = command.terminal.is_some_and(|terminal| terminal.raw);
    SHELL.into_iter().chain(if is_raw { RAW } else { PLAIN }).chain(command.argv()).collect()
}

/// The command in a wrapped `argv`, and whether its terminal is raw.
pub(super) fn unwrap(argv: &[String]) -> Option<(&[String], bool)> {
    let ([shell @ .., _script, name], command) = argv.split_first_chunk::<5>()?;
    (*shell == SHELL && name.starts_with(PLAIN[1])).then(|| (command, name == RAW[1]))
}

/// A command's own variables. One that it sets to nothing is not taken for a removed one.
pub(super) fn variables(env: &BTreeMap<String, String>) -> BTreeMap<String, &str> {
    let empty = env.iter().filter(|(_, value)| value.is_empty());
    let kept = empty.map(|(name, _)| (format!("{REMOVED}{name}"), ""));
    env.iter().map(|(name, value)| (name.clone(), value.as_str())).chain(kept).collect()
}
