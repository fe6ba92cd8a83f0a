use anyhow::Result;
use sandplug::{Level, Report};
use serde_json::json;

use crate::rig::{Rig, Steps};

#[tokio::test]
async fn output_logs_and_progress_arrive_in_order() -> Result<()> {
    let rig = Rig::new().await?;
    let steps = ["log", "print", "progress"].map(|step| json!({ "do": step, "text": step }));
    rig.start("").await?.step(json!(steps)).await?;

    let expected = [
        Report::Log { level: Level::Info, message: "log".into() },
        Report::Stdout("print".into()),
        Report::Progress { message: "progress".into(), done: Some(1.0), total: None },
    ];
    assert_eq!(*rig.reports.borrow(), expected);
    Ok(())
}

#[tokio::test]
async fn a_flood_is_cut_off_with_one_warning_and_the_next_call_is_heard() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[limits]\nlog = '64KiB'").await?;

    instance
        .step(json!([{ "do": "print", "text": "x", "times": 4 << 20 }, { "do": "log" }]))
        .await?;
    let reports = rig.reports.send_replace(Vec::new());
    let (warning, heard) = reports.split_last().unwrap();
    let size =
        |report: &Report| if let Report::Stdout(bytes) = report { bytes.len() } else { usize::MAX };
    assert!(heard.iter().map(size).sum::<usize>() <= 64 << 10);
    assert!(
        matches!(warning, Report::Log { level: Level::Warn, message } if message.contains("limits.log"))
    );

    instance.step(json!({ "do": "print", "text": "again" })).await?;
    assert_eq!(*rig.reports.borrow(), [Report::Stdout("again".into())]);
    Ok(())
}
