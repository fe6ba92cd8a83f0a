use anyhow::Result;
use serde_json::json;

use crate::rig::{Rig, Steps};

const POLICY: &str =
    "[files]\nread = ['/home/user/open']\nwrite = ['/home/user/open/out', '/home/user/drop']";
const TREE: &str = "mkdir -p open/out drop closed; ln -s ../closed open/link
    echo old | tee open/a open/out/b drop/c closed/d";

#[tokio::test]
async fn a_search_sees_only_what_may_be_read() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox(POLICY).await?;
    rig.shell(TREE).await?;

    for (step, text) in [("find-text", "old"), ("find-names", "?")] {
        let find = |path| json!({ "do": step, "path": path, "text": text });
        let found = instance.step(find("open")).await?;
        assert_eq!(found, json!(["/home/user/open/a", "/home/user/open/out/b"]));
        for path in [".", "closed", "drop", "open/link"] {
            instance.assert_fails(find(path), "policy.files.read").await;
        }
    }
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_replacement_needs_both_grants_for_every_file_or_changes_none() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox(POLICY).await?;
    rig.shell(TREE).await?;
    let replace = |other| json!({ "do": "replace", "path": "open/out/b", "to": other });

    instance.assert_fails(replace("open/a"), "policy.files.write").await;
    instance.assert_fails(replace("drop/c"), "policy.files.read").await;
    assert_eq!(rig.shell("cat open/a open/out/b drop/c").await?, "old\n".repeat(3));

    instance.step(replace("open/out/b")).await?;
    assert_eq!(rig.shell("cat open/out/b").await?, "new\n");
    Ok(instance.close().await?)
}
