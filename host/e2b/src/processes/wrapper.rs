//! The calls of `wrapper.sh`, and how to recognise one in envd's list.

use std::{collections::BTreeMap, fmt::Write, sync::LazyLock};

use sandplug_sandbox::{Command, Failure, Result, Signal};

use super::wire::Config;

/// The script's `$0`, with the version of its arguments and notices.
const NAME: &str = "sandplug-wrapper-1";
/// What the command's variables travel as, each with a number.
const CARRIER: &str = "SANDPLUG_";
/// As an argument, the script's words would be found by any `pgrep -f`.
const SCRIPT_VARIABLE: &str = "SANDPLUG_WRAPPER";
const LOADER: &str = r#"eval "unset SANDPLUG_WRAPPER; $SANDPLUG_WRAPPER""#;
/// All of their names must fit in one argument.
const MAX_VARIABLES: usize = 2048;
/// Linux's limit on a variable, less a carrier's name.
const MAX_VARIABLE_BYTES: usize = 128 * 1024 - 16;

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let lines = include_str!("wrapper.sh").lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect::<Vec<_>>().join("\n")
});

/// What a command reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Input {
    Closed,
    Open,
    Terminal,
    Raw,
}

impl Input {
    pub(super) fn of(command: &Command) -> Self {
        match command.terminal {
            Some(terminal) if terminal.raw => Self::Raw,
            Some(_) => Self::Terminal,
            None if command.takes_input() => Self::Open,
            None => Self::Closed,
        }
    }

    pub(super) fn is_terminal(self) -> bool {
        matches!(self, Self::Terminal | Self::Raw)
    }

    fn word(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::Terminal => "terminal",
            Self::Raw => "raw",
        }
    }
}

/// A running wrapper, as read from its arguments.
pub(super) struct Wrapped<'a> {
    pub(super) token: &'a str,
    pub(super) input: Input,
    pub(super) argv: &'a [String],
}

impl<'a> Wrapped<'a> {
    pub(super) fn recognise(config: &'a Config) -> Option<Self> {
        let name = config.args.iter().take(7).position(|arg| arg == NAME)?;
        let [_, action, token, input, _, _, argv @ ..] = config.args.get(name..)? else {
            return None;
        };
        let inputs = [Input::Closed, Input::Open, Input::Terminal, Input::Raw];
        let input = inputs.into_iter().find(|known| known.word() == input)?;
        (action == "run" && token.len() <= 64).then_some(Self { token, input, argv })
    }
}

/// Runs `command`, with notices that carry `token`.
pub(super) fn run(command: &Command, token: &str) -> Result<Config> {
    let input = Input::of(command);
    let seconds = command.timeout.map_or_else(String::new, |timeout| {
        // bash counts seconds in 32 bits, and takes 0 for no wait at all.
        let millis = timeout.as_millis().clamp(1, u128::from(i32::MAX.unsigned_abs()) * 1000);
        format!("{}.{:03}", millis / 1000, millis % 1000)
    });
    let (mut envs, unpack) = pack(&command.env)?;
    envs.insert(SCRIPT_VARIABLE.into(), SCRIPT.clone());
    // envd gives a session only to a terminal.
    let session: &[&str] = if input.is_terminal() { &[] } else { &["/usr/bin/setsid", "-w"] };
    let call = call(LOADER, &["run", token, input.word(), &seconds, &unpack]);
    let argv = [session, &call, &command.argv()].concat();
    Ok(Config { envs, cwd: Some(command.cwd.to_string()), ..Config::new(&argv) })
}

/// Signals a process and what it started. A wrapper is spared, to report the end.
pub(super) fn signal(signal: Signal, pid: u32, wrapped: bool) -> Config {
    let spared = if wrapped { pid } else { 0 };
    let numbers = [signal as u32, pid, spared].map(|number| number.to_string());
    Config::new(
        &[call(&SCRIPT, &["signal"]), numbers.iter().map(String::as_str).collect()].concat(),
    )
}

/// Prints a line for each of `pids` that still runs: the pid, and its terminal's number or 0.
pub(super) fn inspect(pids: impl Iterator<Item = u32>) -> Config {
    let mut config = Config::new(&call(&SCRIPT, &["inspect"]));
    config.args.extend(pids.map(|pid| pid.to_string()));
    config
}

/// Lets a wrapper's user open its terminal by name.
pub(super) fn give_terminal(pid: u32) -> Config {
    Config::new(&call(&SCRIPT, &["give_terminal", &pid.to_string()]))
}

fn call<'a>(script: &'a str, arguments: &[&'a str]) -> Vec<&'a str> {
    // `-p` keeps bash from taking options, functions or a start-up file from its environment.
    [&["/bin/bash", "--norc", "-pc", script, NAME], arguments].concat()
}

/// The variables under harmless names, and the arguments with which `env -S` restores them.
fn pack(env: &BTreeMap<String, String>) -> Result<(BTreeMap<String, String>, String)> {
    let too_long =
        |(name, value): (&String, &String)| name.len() + value.len() > MAX_VARIABLE_BYTES;
    if env.len() > MAX_VARIABLES || env.iter().any(too_long) {
        let message = "a command on E2B takes at most 2,048 variables, each of at most \
                       131,056 bytes; write the rest to a file";
        return Err(Failure::invalid("env.invalid", message));
    }
    let (mut carriers, mut unset, mut set) = (BTreeMap::new(), String::new(), String::new());
    for (number, (name, value)) in env.iter().enumerate() {
        let carrier = format!("{CARRIER}{number}");
        let _ = write!(unset, "-u{carrier} ");
        let _ = write!(set, " ${{{carrier}}}");
        carriers.insert(carrier, format!("{name}={value}"));
    }
    Ok((carriers, format!("{unset}--{set}")))
}
