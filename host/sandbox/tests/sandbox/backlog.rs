use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use proptest::{collection::vec, prelude::*};
use sandplug_sandbox::{
    Attachment, Bytes, Command, ExitStatus, Process, ProcessControl,
    ProcessEvent::{self, Dropped, Exited, Stderr, Stdout},
    ProcessInfo, Processes, Result, Signal, TerminalSize, async_trait,
};
use tokio::{
    runtime::Builder,
    time::{Instant, sleep},
};

use crate::seeded;

const EXIT: ProcessEvent = Exited(ExitStatus { code: Some(0), signal: None, timed_out: false });

/// A provider whose every process does the same.
#[derive(Clone)]
struct Replay(Vec<ProcessEvent>);

#[async_trait]
impl Processes for Replay {
    async fn start(&self, _: &Command) -> Result<Attachment> {
        self.connect("1").await
    }
    async fn connect(&self, id: &str) -> Result<Attachment> {
        let events = stream::iter(self.0.clone()).map(Ok).boxed();
        Ok(Attachment::new(id, false, events, Arc::new(self.clone())))
    }
    async fn list(&self) -> Result<Vec<ProcessInfo>> {
        unreachable!()
    }
    async fn kill(&self, _: &str) -> Result<()> {
        unreachable!()
    }
}

#[async_trait]
impl ProcessControl for Replay {
    async fn write(&self, _: Bytes) -> Result<()> {
        unreachable!()
    }
    async fn close_stdin(&self) -> Result<()> {
        unreachable!()
    }
    async fn resize(&self, _: TerminalSize) -> Result<()> {
        unreachable!()
    }
    async fn signal(&self, _: Signal) -> Result<()> {
        unreachable!()
    }
}

async fn replay(events: &[ProcessEvent], capacity: usize) -> Process {
    Replay([events, &[EXIT]].concat()).attach("1", capacity).await.unwrap()
}

/// Each byte, with whether it came from stderr.
fn tagged(events: &[ProcessEvent]) -> Vec<(bool, u8)> {
    let bytes = events.iter().flat_map(|event| match event {
        Stdout(bytes) | Stderr(bytes) => {
            bytes.iter().map(move |&byte| (matches!(event, Stderr(_)), byte))
        }
        other => panic!("{other:?} is not output"),
    });
    bytes.collect()
}

fn outputs() -> impl Strategy<Value = Vec<ProcessEvent>> {
    let chunk = || vec(any::<u8>(), 0..40).prop_map(Bytes::from);
    vec(prop_oneof![chunk().prop_map(Stdout), chunk().prop_map(Stderr)], 0..12)
}

fn with_paused_time<T>(work: impl Future<Output = T>) -> T {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(work)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_slow_reader_gets_every_byte_in_order(events in outputs(), capacity in 1..64_usize, bite in 1..64_usize) {
        let read = with_paused_time(async {
            let (process, mut read) = (replay(&events, capacity).await, Vec::new());
            loop {
                sleep(Duration::from_secs(4)).await;
                match process.read(bite).await.unwrap() {
                    Exited(_) => return read,
                    event => read.push(event),
                }
            }
        });
        prop_assert_eq!(tagged(&read), tagged(&events));
        prop_assert!(read.chunks(1).all(|event| (1..=bite.min(capacity)).contains(&tagged(event).len())));
    }

    #[test]
    fn finish_keeps_the_start_and_counts_the_rest(events in outputs(), capacity in 0..200_usize) {
        let output = with_paused_time(async { replay(&events, capacity).await.finish().await.unwrap() });
        let all = tagged(&events);
        let kept = |stderr| all.iter().take(capacity).filter(move |byte| byte.0 == stderr).map(|byte| byte.1);
        prop_assert!(kept(false).eq(output.stdout) && kept(true).eq(output.stderr));
        prop_assert_eq!(output.dropped_bytes, all.len().saturating_sub(capacity) as u64);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_holds_the_process_up_once_and_is_told_of_the_gap() {
    let start = Instant::now();
    let process = replay(&vec![Stdout("abc".into()); 100], 4).await;
    process.wait().await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 5);
    for expected in [Stdout("abca".into()), Dropped(296), EXIT, EXIT] {
        assert_eq!(process.read(100).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_stream_that_just_stops_is_a_failure_that_carries_the_output() {
    let failure = Replay(vec![Stdout("a".into())]).run(&Command::new(["x"])).await.unwrap_err();
    assert_eq!(failure.code(), "process.connection-lost");
    assert_eq!(failure.partial_output().unwrap().stdout, b"a");
}

#[tokio::test]
async fn output_that_alternates_at_every_byte_is_charged_for_it() {
    let pair = [ProcessEvent::Stdout("o".into()), ProcessEvent::Stderr("e".into())];
    let events: Vec<_> = pair.into_iter().cycle().take(10_000).collect();

    let output = replay(&events, 10_000).await.finish().await.unwrap();
    assert_eq!(
        (output.stdout.len(), output.stderr.len(), output.dropped_bytes),
        (2048, 2048, 5904)
    );
}
