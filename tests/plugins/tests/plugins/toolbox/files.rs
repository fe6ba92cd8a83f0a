use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::super::rig::assert_says;
use super::{start, start_sized};

#[tokio::test]
async fn every_byte_survives_and_binary_points_to_base64() {
    let mut rig = start().await;
    let base64 = BASE64_STANDARD.encode((0..=255).collect::<Vec<u8>>());

    let written = rig.ok("write_file", json!({ "path": "a/b", "base64": base64 })).await;

    assert_eq!(written, json!({ "size": 256 }));
    assert!(rig.sh("sha256sum a/b").await.starts_with("40aff2e9d2d8922e47afd4648e6967497158785f"));
    let read = rig.ok("read_file", json!({ "path": "a/b", "base64": true })).await;
    assert_eq!(read, json!({ "base64": base64 }));
    assert_says(&rig.fails("read_file", json!({ "path": "a/b" }), "file.not-text").await, "base64");

    let wrapped = rig.sh("base64 a/b").await;
    rig.ok("write_file", json!({ "path": "copy", "base64": wrapped })).await;
    assert_eq!(rig.sh("sha256sum < copy").await, rig.sh("sha256sum < a/b").await);
    rig.close().await;
}

#[tokio::test]
async fn text_is_kept_exactly_under_any_name() {
    let mut rig = start().await;
    for (path, text) in [("-rf", "\u{feff}a\r\nb"), ("~/$(x) café", "🦀\n"), ("/tmp/empty", "")]
    {
        rig.write(path, text).await;
        assert_eq!(rig.read(path).await, text);
    }
    rig.fails("read_file", json!({ "path": "nope" }), "file.not-found").await;
    rig.fails("read_file", json!({ "path": "" }), "path.invalid").await;
    rig.close().await;
}

#[tokio::test]
async fn unclear_content_leaves_the_file_alone() {
    let mut rig = start().await;
    rig.write("f", "kept").await;
    for input in [
        json!({ "path": "f" }),
        json!({ "path": "f", "text": "a", "base64": "YQ==" }),
        json!({ "path": "f", "base64": "not base64!" }),
    ] {
        rig.fails("write_file", input, "tool.input").await;
    }
    assert_eq!(rig.read("f").await, "kept");
    rig.close().await;
}

#[tokio::test]
async fn the_largest_file_goes_both_ways_and_a_larger_one_is_refused() {
    let mut rig = start_sized("64MiB").await;
    let base64 = "AAAA".repeat((40 << 20) / 3) + "AA==";
    let as_base64 = json!({ "path": "big", "base64": true });

    let written = rig.ok("write_file", json!({ "path": "big", "base64": base64 })).await;

    assert_eq!(written["size"], 40 << 20);
    assert!(rig.ok("read_file", as_base64.clone()).await["base64"] == base64);
    rig.sh("echo >> big").await;
    assert_says(&rig.fails("read_file", as_base64, "file.too-large").await, "exec");
    rig.close().await;
}

#[tokio::test]
async fn text_that_swells_as_json_is_cut_without_losing_the_workspace() {
    let mut rig = start_sized("64MiB").await;
    rig.sh("head -c 16M /dev/zero > zeros").await;
    assert_eq!(rig.ok("read_file", json!({ "path": "zeros" })).await["line_truncated"], true);
    rig.sh("test -f zeros").await;
    rig.close().await;
}

#[tokio::test]
async fn a_listing_describes_each_kind_and_says_when_it_is_cut() {
    let mut rig = start_sized("1MiB").await;
    rig.sh("mkdir -p d/dir; cd d; printf abc > .file; ln -s nowhere link; mkfifo pipe").await;
    let entries = json!([
        { "name": ".file", "type": "file", "size": 3 },
        { "name": "dir", "type": "dir", "size": 0 },
        { "name": "link", "type": "symlink", "size": 0, "target": "nowhere" },
        { "name": "pipe", "type": "other", "size": 0 },
    ]);
    let listing = rig.ok("list_dir", json!({ "path": "d" })).await;
    assert_eq!(listing, json!({ "entries": entries, "truncated": false }));

    rig.sh("cd d/dir; touch {0..10000}").await;
    let long = rig.ok("list_dir", json!({ "path": "d/dir" })).await;
    assert_eq!(long["entries"].as_array().unwrap().len(), 10_000);
    assert_eq!(long["truncated"], true);
    rig.close().await;
}

#[tokio::test]
async fn a_long_file_is_read_in_windows_of_whole_lines() {
    let mut rig = start().await;
    rig.sh(
        r"seq 1000000 > long; { head -c 99999 /dev/zero | tr '\0' x; printf '\nb\r\nc'; } > wide",
    )
    .await;
    let first = rig.ok("read_file", json!({ "path": "long" })).await;
    let next = first["next_offset"].as_u64().unwrap();
    assert!(
        next > 5000 && first["text"] == (1..next).map(|n| n.to_string() + "\n").collect::<String>()
    );
    for (input, expected) in [
        (
            json!({ "path": "long", "offset": 7, "limit": 2 }),
            json!({ "text": "7\n8\n", "next_offset": 9 }),
        ),
        (
            json!({ "path": "long", "offset": 1_000_000, "limit": 1 }),
            json!({ "text": "1000000\n" }),
        ),
        (json!({ "path": "wide", "offset": 2 }), json!({ "text": "b\r\nc" })),
        (json!({ "path": "wide", "offset": 9 }), json!({ "text": "" })),
    ] {
        assert_eq!(rig.ok("read_file", input).await, expected);
    }
    let cut = rig.ok("read_file", json!({ "path": "wide" })).await;
    assert_eq!((&cut["line_truncated"], &cut["next_offset"]), (&json!(true), &json!(2)));
    rig.fails("read_file", json!({ "path": "long", "base64": true }), "file.too-large").await;
    rig.close().await;
}

#[tokio::test]
async fn an_image_is_shown_whole() {
    let mut rig = start().await;
    rig.sh(r"{ printf '\211PNG\r\n\32\n'; head -c 299992 /dev/zero; } > shot").await;
    let image = rig.ok("read_file", json!({ "path": "shot" })).await["image/png"].take();
    assert_eq!(image.as_str().map(|it| (it.len(), &it[..8])), Some((400_000, "iVBORw0K")));
    rig.close().await;
}
