use anyhow::Result;
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::json;

use crate::rig::{Rig, Steps};

#[tokio::test]
async fn cells_need_processes() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("").await?;
    for step in ["cell", "contexts"] {
        instance.assert_fails(json!({ "do": step, "code": "1" }), "policy.processes").await;
    }
    assert_eq!(rig.provider.count("interpreter"), 0);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_cancelled_call_interrupts_its_cell_and_keeps_the_variables() -> Result<()> {
    if !machine_has(PYTHON_PROBE) {
        return Ok(());
    }
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]").await?;
    let endless = "n = 'hunter2'; open('began', 'w').close()\nwhile True: pass";
    let began = async { drop(rig.shell("until test -e began; do sleep 0.05; done").await) };
    let call = instance.call_until("steps", json!([{ "do": "cell", "code": endless }]), began);
    assert_eq!(call.await.unwrap_err().code(), "call.cancelled");

    assert_eq!(instance.step(json!({ "do": "cell", "code": "print(n)" })).await?, "hunter2\n");
    let told = rig.all_that_was_told();
    assert!(told.contains("interpreter.run") && !told.contains("hunter2"), "{told}");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn cells_count_as_streams_and_their_output_is_capped() -> Result<()> {
    if !machine_has(PYTHON_PROBE) {
        return Ok(());
    }
    let rig = Rig::new().await?;
    let mut instance =
        rig.with_sandbox("[processes]\n[limits]\nstreams = 2\noutput = '1KiB'").await?;
    let flood = instance.step(json!({ "do": "cell", "code": "print('x' * 99_999)" })).await?;
    assert!((1..=1024).contains(&flood.as_str().unwrap().len()));

    let hold = json!({ "do": "hold-cell", "code": "import time; time.sleep(600)" });
    instance.step(json!([hold, hold])).await?;
    instance.assert_fails(hold, "limit.streams").await;
    Ok(instance.close().await?)
}
