use anyhow::Result;
use serde_json::json;

use crate::rig::{Rig, Steps, assert_says};

const READS: [&str; 7] =
    ["read", "read-many", "read-stream", "stat", "exists", "list-dir", "watch"];
const WRITES: [&str; 6] = ["write", "write-many", "write-stream", "chmod", "remove", "make-dir"];

#[tokio::test]
async fn paths_outside_the_grants_never_reach_the_provider() -> Result<()> {
    let rig = Rig::new().await?;
    let policy = "[processes]\n[files]\nread = ['/home/user']\nwrite = ['/home/user']";
    let mut instance = rig.with_sandbox(policy).await?;

    for (steps, key) in [(&READS[..], "read"), (&WRITES[..], "write")] {
        for step in steps {
            for path in ["/tmp/x", "../../tmp/x", "/home/user/../user2", "/home/username", "/home"]
            {
                let error = instance.refused(json!({ "do": step, "path": path })).await;
                assert_eq!(error.code(), format!("policy.files.{key}"), "{step} {path}");
            }
        }
    }
    assert_eq!(rig.provider.count("files"), 0);

    let error = instance.refused(json!({ "do": "write", "path": "/etc/hosts" })).await;
    assert_says(
        &error,
        "policy.files.write",
        r#"`write = ["/home/user", "/etc/hosts"]` under `[files]`"#,
    );
    Ok(instance.close().await?)
}

#[tokio::test]
async fn paths_inside_the_grants_work() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance =
        rig.with_sandbox("[files]\nread = ['/home/user']\nwrite = ['/home/user']").await?;

    for step in WRITES {
        instance.step(json!({ "do": step, "path": "~/d/a", "text": "hi" })).await?;
    }
    instance.step(json!([{ "do": "rename", "path": "first", "to": "d/b" }])).await?;
    let expected =
        [json!("hi"), json!(1), json!("hi"), json!(2), json!(true), json!(["a", "b"]), json!(0)];
    for (step, expected) in READS.into_iter().zip(expected) {
        let path = if matches!(step, "list-dir" | "watch") { "d" } else { "d/b" };
        assert_eq!(instance.step(json!({ "do": step, "path": path })).await?, expected, "{step}");
    }
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_move_needs_both_ends_and_cannot_make_a_file_readable() -> Result<()> {
    let rig = Rig::new().await?;
    let policy = "[files]\nread = ['/home/user', '/etc']\nwrite = ['/home/user', '/tmp']";
    let mut instance = rig.with_sandbox(policy).await?;
    rig.shell("touch a /tmp/secret").await?;

    for (path, to, key) in
        [("/tmp/secret", "b", "read"), ("/etc/passwd", "b", "write"), ("a", "/etc/b", "write")]
    {
        let error = instance.refused(json!({ "do": "rename", "path": path, "to": to })).await;
        assert_eq!(error.code(), format!("policy.files.{key}"));
    }
    assert_eq!(rig.shell("ls . /tmp").await?, ".:\na\n\n/tmp:\nsecret\n");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn without_commands_links_do_not_lead_past_the_rules() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance =
        rig.with_sandbox("[files]\nread = ['/home/user']\nwrite = ['/home/user']").await?;
    let links = "mkdir /tmp/d; printf secret > /tmp/s; printf mine > m; ln -s m inside; \
                 ln -s /tmp/s file; ln -s ../../tmp/d dir; ln -s dir/../s climb; ln -s loop loop; \
                 ln -s /tmp/s $'\\xff'; ln -s $'\\xff' odd";
    rig.shell(links).await?;

    for path in ["file", "dir/new", "climb"] {
        for (step, key) in [("read", "read"), ("write", "write"), ("chmod", "write")] {
            let error = instance.refused(json!({ "do": step, "path": path })).await;
            assert_eq!(error.code(), format!("policy.files.{key}"), "{step} {path}");
        }
    }
    for path in ["loop", "odd"] {
        let error = instance.refused(json!({ "do": "read", "path": path })).await;
        assert_eq!(error.code(), "file.invalid");
    }
    assert_eq!(instance.step(json!({ "do": "read", "path": "inside" })).await?, "mine");
    instance.step(json!({ "do": "remove", "path": "file" })).await?;
    assert_eq!(rig.shell("cat /tmp/s; ls /tmp/d").await?, "secret");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn an_empty_path_removes_nothing() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[files]\nwrite = ['/']").await?;

    assert_eq!(
        instance.refused(json!({ "do": "remove", "path": "" })).await.code(),
        "path.invalid"
    );
    assert_eq!(rig.provider.count("files"), 0);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn one_call_moves_at_most_16_mib() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[files]\nread = ['/']\nwrite = ['/']").await?;
    let write = |times: u32| json!({ "do": "write", "path": "a", "text": "x", "times": times });

    assert_eq!(instance.refused(write((16 << 20) + 1)).await.code(), "limit.transfer");
    instance.step(write(16 << 20)).await?;
    rig.shell("printf x >> a").await?;
    assert_eq!(
        instance.refused(json!({ "do": "read", "path": "a" })).await.code(),
        "file.too-large"
    );
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_listing_of_long_paths_is_refused_before_it_fills_the_host() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[files]\nread = ['/']").await?;
    let deep = vec!["d".repeat(250); 15].join("/");
    rig.shell(&format!("mkdir -p {deep}; cd {deep}; seq 4500 | xargs touch")).await?;

    let error = instance.refused(json!({ "do": "list-dir", "path": deep })).await;
    assert_eq!(error.code(), "file.too-many");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_writer_that_cannot_write_says_why() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[files]\nwrite = ['/']").await?;

    let error =
        instance.refused(json!({ "do": "write-stream", "path": "/tmp", "text": "x" })).await;
    assert_eq!(error.code(), "file.is-dir");
    Ok(instance.close().await?)
}
