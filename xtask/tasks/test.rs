//! The two tiers of tests that lie above plain `cargo test`.

use std::{
    env, fs,
    io::{self, Read, Seek, Write},
    path::Path,
    process::Command,
    sync::Mutex,
    thread,
};

use anyhow::{Context, Result, ensure};
use sandplug_test_guests::{ALL_LANGUAGES, SLOW_TESTS, TOOLCHAINS, target_dir};
use serde_json::{Deserializer, Value};

use crate::{
    checkout::{cargo, run, stdout_of},
    lint, other_systems,
    packages::{self, Profile},
};

/// Test programs that run at once. Alone, each leaves a core idle while its last tests wait.
const PROGRAMS_AT_ONCE: usize = 2;
/// It takes longest, so it starts first.
const LONGEST: &str = "plugins";

struct Tier {
    profile: Profile,
    /// Each is set to 1.
    variables: &'static [&'static str],
    harness_flags: &'static [&'static str],
}

/// Every feature on `local`, conformance on every provider, and each language once.
pub(crate) fn standard(args: &[&str]) -> Result<()> {
    let tier =
        Tier { profile: packages::FOR_TESTS, variables: &[ALL_LANGUAGES], harness_flags: &[] };
    tier.set_up()?;
    tier.test(args)
}

/// Every test, with the compiler that users get, and the checks that need builds of their own.
pub(crate) fn full(args: &[&str]) -> Result<()> {
    let tier = Tier {
        profile: packages::FOR_ALL_TESTS,
        variables: &[ALL_LANGUAGES, SLOW_TESTS],
        harness_flags: &["--include-ignored"],
    };
    tier.set_up()?;
    // Alone, since beside the rest of the workspace it would get a compiler.
    run(&mut cargo("build --package edge"))?;
    fs::copy(target_dir().join("debug/edge"), target_dir().join("debug/packages/edge.bin"))?;
    tier.test(args)?;
    if args.is_empty() {
        lint::docs_and_features().and_then(|()| other_systems::check())
    } else {
        Ok(())
    }
}

impl Tier {
    fn set_up(&self) -> Result<()> {
        for toolchain in TOOLCHAINS {
            toolchain.set_up()?;
        }
        packages::build(&self.profile)
    }

    fn test(&self, args: &[&str]) -> Result<()> {
        if args.is_empty() {
            return self.test_everything();
        }
        let mut tests = self.cargo_test();
        tests.args(args).args((!args.contains(&"--")).then_some("--")).args(self.harness_flags);
        run(self.with_variables(&mut tests))
    }

    fn test_everything(&self) -> Result<()> {
        let mut programs = self.programs()?;
        // Ignored examples are fragments, so these get no flags.
        let mut doc_tests = self.cargo_test();
        doc_tests.args(["--doc", "--quiet"]);
        programs.push(("doc tests".into(), doc_tests));

        let queue = Mutex::new(programs.into_iter());
        let work = || {
            let mut failed = Vec::new();
            while let Some((name, mut program)) = queue.lock().ok().and_then(|mut it| it.next()) {
                self.with_variables(&mut program);
                if let Err(error) = run_and_then_print(&name, program) {
                    failed.push(format!("{name} ({error})"));
                }
            }
            failed
        };
        let failed: Vec<_> = thread::scope(|scope| {
            let workers = [(); PROGRAMS_AT_ONCE].map(|()| scope.spawn(work));
            workers.map(|it| it.join().unwrap_or_else(|_| vec!["the runner".into()])).concat()
        });
        ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
        Ok(())
    }

    /// Builds the test programs, and gives the name and the command of each.
    fn programs(&self) -> Result<Vec<(String, Command)>> {
        let flags = ["--no-run", "--message-format=json-render-diagnostics"];
        let messages = stdout_of(self.cargo_test().args(flags))?;
        let mut programs = Vec::new();
        for message in Deserializer::from_str(&messages).into_iter::<Value>() {
            let message = message?;
            if message.pointer("/profile/test") != Some(&Value::Bool(true)) {
                continue;
            }
            let text = |pointer| {
                let text = message.pointer(pointer).and_then(Value::as_str);
                text.with_context(|| format!("cargo gave no {pointer} for a test"))
            };
            let mut program = Command::new(text("/executable")?);
            let folder = Path::new(text("/manifest_path")?).parent().unwrap_or(Path::new("."));
            program.current_dir(folder).env("CARGO_MANIFEST_DIR", folder);
            program.args(self.harness_flags);
            programs.push((text("/target/name")?.to_owned(), program));
        }
        ensure!(!programs.is_empty(), "cargo built no tests");
        programs.sort_by_key(|(name, _)| (name != LONGEST, name.clone()));
        Ok(programs)
    }

    fn cargo_test(&self) -> Command {
        cargo(&format!("test --no-fail-fast {}", self.profile.selection))
    }

    fn with_variables<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        // Many tests only wait for a timer, so two cores have room for more than two.
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = env::var("RUST_TEST_THREADS").unwrap_or_else(|_| cores.max(3).to_string());
        command.envs(self.variables.iter().map(|name| (name, "1")));
        command.env("RUST_TEST_THREADS", threads)
    }
}

/// Holds its output back until it ends, so that two programs' lines don't mix.
fn run_and_then_print(name: &str, mut program: Command) -> Result<()> {
    eprintln!("     Started {name}");
    let mut log = tempfile::tempfile()?;
    let status = program.stdout(log.try_clone()?).stderr(log.try_clone()?).status()?;
    let mut output = format!("\n    Finished {name}\n").into_bytes();
    log.rewind()?;
    log.read_to_end(&mut output)?;
    io::stdout().write_all(&output)?;
    ensure!(status.success(), "{status}");
    Ok(())
}
