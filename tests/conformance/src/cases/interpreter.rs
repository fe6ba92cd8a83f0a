//! Cells, and the contexts that they run in.

use std::time::Duration;

use sandplug_sandbox::{
    FailureKind::NotFound,
    interpreter::{Cell, CellEvent, CellSpec, Execution, PYTHON, Target},
};
use serde_json::Value;

use crate::{
    machine::{Machine, assert_fails, eventually, path},
    trial::Trial,
};

fn start(machine: &Machine, spec: CellSpec) -> Cell {
    Cell::start(machine.interpreter().unwrap(), spec)
}

async fn run(machine: &Machine, code: &str) -> Execution {
    start(machine, CellSpec::new(code)).finish().await.unwrap()
}

/// The value of a cell, or the name of its exception.
async fn value(machine: &Machine, target: &Target, code: &str) -> String {
    let ran = start(machine, CellSpec::new(code).target(target.clone())).finish().await.unwrap();
    ran.end.error.clone().map_or_else(|| ran.text().unwrap_or_default().into(), |it| it.name)
}

fn shared() -> Target {
    Target::Shared(PYTHON.into())
}

/// Starts a cell, and waits until it has printed.
async fn under_way(machine: &Machine, code: &str) -> Cell {
    let cell = start(machine, CellSpec::new(code));
    let first = cell.read().await.unwrap();
    assert!(matches!(first, CellEvent::Stdout(_)), "{first:?}");
    cell
}

pub(crate) async fn variables_survive_an_error_and_a_timeout(trial: &Trial) {
    let machine = trial.machine().await;
    let first =
        run(&machine, "import sys; n = 20; print('é🦀'); print('e', file=sys.stderr)").await;
    assert_eq!((&*first.stdout, &*first.stderr), ("é🦀\n".as_bytes(), &b"e\n"[..]));
    assert!(first.results.is_empty() && first.end.error.is_none(), "{first:?}");

    let error = run(&machine, "def halve(): return n / 0\nhalve()").await.end.error.unwrap();
    assert_eq!((&*error.name, &*error.message), ("ZeroDivisionError", "division by zero"));
    assert!(error.traceback.contains("halve"), "{}", error.traceback);
    assert_eq!(value(&machine, &shared(), "def (").await, "SyntaxError");

    let endless = CellSpec::new("while True: pass").timeout(Duration::from_secs(1));
    let end = start(&machine, endless).finish().await.unwrap().end;
    assert!(end.timed_out && !end.state_lost && end.error.is_none(), "{end:?}");
    assert_eq!(value(&trial.reopen(&machine).await, &shared(), "n + 1").await, "21");
}

pub(crate) async fn output_comes_while_the_cell_runs_and_an_interrupt_ends_it(trial: &Trial) {
    let machine = trial.machine().await;
    let sleeper = "import time; n = 1; print('early', flush=True); time.sleep(600); n = 2";
    let cell = under_way(&machine, sleeper).await;
    cell.interrupt();
    let end = cell.finish().await.unwrap().end;
    assert!(end.interrupted && !end.timed_out && !end.state_lost, "{end:?}");

    drop(under_way(&machine, sleeper).await);
    assert_eq!(value(&machine, &shared(), "n").await, "1");
}

pub(crate) async fn contexts_are_separate_until_restarted_or_removed(trial: &Trial) {
    let machine = trial.machine().await;
    let interpreter = machine.interpreter().unwrap();
    let context = interpreter.create_context(PYTHON, &path("/tmp")).await.unwrap();
    let own = Target::Context(context.id.clone());
    assert_eq!(value(&machine, &own, "import os; n = 1; os.getcwd()").await, "'/tmp'");
    assert_eq!(value(&machine, &shared(), "n").await, "NameError");
    assert_eq!(value(&machine, &own, "n").await, "1");
    assert!(interpreter.contexts().await.unwrap().contains(&context));

    interpreter.restart_context(&context.id).await.unwrap();
    assert_eq!(value(&machine, &own, "n").await, "NameError");
    assert_eq!(value(&machine, &own, "import os; os.getcwd()").await, "'/tmp'");

    for id in [&context.id, "../made up"] {
        interpreter.remove_context(id).await.unwrap();
        let cell = start(&machine, CellSpec::new("1").target(Target::Context(id.into())));
        assert_fails(cell.finish().await, NotFound, "context.not-found");
        assert_fails(interpreter.restart_context(id).await, NotFound, "context.not-found");
    }
    assert!(!interpreter.contexts().await.unwrap().contains(&context));
    assert!(interpreter.create_context("no such language", &path(".")).await.is_err());
}

pub(crate) async fn an_isolated_cell_sees_and_leaves_nothing(trial: &Trial) {
    let machine = trial.machine().await;
    let (isolated, interpreter) = (Target::Isolated(PYTHON.into()), machine.interpreter().unwrap());
    run(&machine, "n = 1").await;
    let before = interpreter.contexts().await.unwrap();
    assert_eq!(value(&machine, &isolated, "m = 2; n").await, "NameError");
    assert_eq!(value(&machine, &isolated, "m").await, "NameError");
    assert_eq!(interpreter.contexts().await.unwrap(), before);
}

pub(crate) async fn a_kernel_that_dies_says_that_its_state_is_lost(trial: &Trial) {
    let machine = trial.machine().await;
    run(&machine, "import os; n = 1").await;
    assert!(run(&machine, "os._exit(1)").await.end.state_lost);
    assert_eq!(value(&machine, &shared(), "n").await, "NameError");

    let pid = value(&machine, &shared(), "import os; n = 1; os.getpid()").await;
    machine.sh(&format!("kill -9 {pid}")).await;
    machine.await_death(&pid).await;
    // A provider may learn of it before it sends the cell, or after.
    match start(&machine, CellSpec::new("n")).finish().await {
        Ok(ran) => assert!(ran.end.state_lost, "{ran:?}"),
        Err(failure) => assert_eq!(failure.code(), "interpreter.state-lost"),
    }
    assert_eq!(value(&machine, &shared(), "1 + 1").await, "2");
}

pub(crate) async fn a_cell_that_ignores_the_interrupt_is_ended(trial: &Trial) {
    let machine = trial.machine().await;
    let pid = value(&machine, &shared(), "import os, signal, time; os.getpid()").await;
    let deaf = "signal.signal(2, signal.SIG_IGN); print('deaf', flush=True); time.sleep(600)";
    let cell = under_way(&machine, deaf).await;
    cell.interrupt();
    assert!(cell.finish().await.unwrap().end.state_lost);
    eventually("its kernel has ended", async || machine.alive(&pid).await == 0).await;
    assert_eq!(value(&machine, &shared(), "time").await, "NameError");
}

pub(crate) async fn a_flood_is_counted_and_costs_no_result(trial: &Trial) {
    let machine = trial.machine().await;
    let mut spec = CellSpec::new("print('x' * 299_999); 7");
    spec.max_output = 10_000;
    let ran = start(&machine, spec).finish().await.unwrap();
    assert!((1..=10_000).contains(&ran.stdout.len()), "{}", ran.stdout.len());
    assert_eq!((ran.stdout.len() as u64 + ran.dropped_bytes, ran.text()), (300_000, Some("7")));
}

pub(crate) async fn objects_are_shown_in_each_of_their_formats(trial: &Trial) {
    let machine = trial.machine().await;
    let code = "
class Rich:
    def __repr__(self): return 'rich'
    def _repr_html_(self): return '<b>é</b>' * 500
    def _repr_svg_(self): return '<svg/>'
    def _repr_png_(self): return bytes(range(256))
display(Rich())
1";
    let ran = run(&machine, code).await;
    let [shown, main] = &ran.results[..] else { panic!("{ran:?}") };
    assert_eq!((shown.is_main, shown.text(), main.is_main), (false, Some("rich"), true));
    assert_eq!(shown.formats["text/html"], "<b>é</b>".repeat(500));
    assert_eq!(shown.formats["image/svg+xml"], "<svg/>");
    assert!(shown.formats["image/png"].iter().copied().eq(0..=255));
}

pub(crate) async fn a_frame_with_nan_and_a_figure_are_results(trial: &Trial) {
    let machine = trial.machine().await;
    if machine.lacks("python3 -c 'import matplotlib, pandas'").await {
        return;
    }
    let frame = "import pandas; pandas.DataFrame({'x': [2.5, float('nan'), float('inf')]})";
    let ran = run(&machine, frame).await;
    assert!(ran.end.error.is_none() && ran.stderr.is_empty(), "{ran:?}");
    let [frame] = &ran.results[..] else { panic!("{ran:?}") };
    assert!(frame.text().unwrap().contains("NaN") && frame.formats.contains_key("text/html"));
    for (_, json) in frame.formats.iter().filter(|(media_type, _)| media_type.ends_with("json")) {
        let columns: Value = serde_json::from_slice(json).unwrap();
        assert_eq!(columns, serde_json::json!({ "x": [2.5, null, null] }));
    }

    let ran = run(&machine, "import matplotlib.pyplot as plt; plt.plot([1, 4]); plt.show()").await;
    let [figure] = &ran.results[..] else { panic!("{ran:?}") };
    assert!(figure.formats["image/png"].starts_with(b"\x89PNG\r\n"));
    assert!(run(&machine, "pass").await.results.is_empty(), "a figure is shown once");
}
