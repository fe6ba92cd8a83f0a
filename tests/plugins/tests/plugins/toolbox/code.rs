use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::json;

use super::start;

#[tokio::test]
async fn variables_survive_an_error_and_a_timeout_but_not_a_crash() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let mut rig = start().await;
    let mut run = async |code: &str, timeout: Option<u32>| {
        rig.ok("run_code", json!({ "code": code, "timeout_ms": timeout })).await
    };
    let failed = run("n = 20; print('é'); n / 0", None).await;
    assert_eq!([&failed["stdout"], &failed["error"]["name"]], ["é\n", "ZeroDivisionError"]);
    assert_eq!(run("while True: pass", Some(1000)).await["timed_out"], true);
    assert_eq!(run("n + 1", None).await["text"], "21");

    let image = run(r"type('P', (), {'_repr_png_': lambda _: b'\xff'})()", None).await;
    assert_eq!(image["results"][0]["image/png"], "/w==");
    assert_eq!(run("import os; os._exit(1)", None).await["state_lost"], true);
    assert_eq!(run("n", None).await["error"]["name"], "NameError");
    rig.close().await;
}
