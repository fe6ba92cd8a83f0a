use serde_json::{Value, json};

use super::super::rig::assert_says;
use super::start;

fn change(old: &str, new: &str) -> Value {
    json!({ "path": "f", "old_text": old, "new_text": new })
}

#[tokio::test]
async fn only_the_match_changes_whatever_the_line_endings() {
    let mut rig = start().await;
    for (before, old, new, after) in [
        ("a\né\nc\n", "é\nc", "x\ny", "a\nx\ny\n"),
        ("a\r\né\r\nc\r\n", "é\nc", "x\ny", "a\r\nx\r\ny\r\n"),
        ("a\r\nb\r\n", "a\r\nb", "x\r\ny", "x\r\ny\r\n"),
        ("a\r\nb\r\nc", "\nb\n", "", "ac"),
        ("\u{feff}a\r\nb", "a", "x\ny", "\u{feff}x\r\ny\r\nb"),
        ("a\r\nb\nc\nd\re", "c", "x\ny", "a\r\nb\nx\ny\nd\re"),
        ("$1 .* \\n", ".*", "$0", "$1 $0 \\n"),
    ] {
        rig.write("f", before).await;
        assert_eq!(rig.ok("edit", change(old, new)).await, json!({ "replacements": 1 }));
        assert_eq!(rig.read("f").await, after, "from {before:?}");
    }
    rig.close().await;
}

#[tokio::test]
async fn a_doubtful_edit_changes_nothing() {
    let mut rig = start().await;
    let text = "x\r\naaa\r\nx\r\n";
    rig.write("f", text).await;

    let error = rig.fails("edit", change("x", "y"), "edit.ambiguous").await;
    assert_says(&error, "first at line 1 and last at line 3");
    rig.fails("edit", change("aa", "b"), "edit.ambiguous").await;
    rig.fails("edit", change("z", "y"), "edit.no-match").await;
    rig.fails("edit", change("", "y"), "tool.input").await;
    assert_eq!(rig.read("f").await, text);

    rig.sh(r"printf 'caf\351' > f").await;
    rig.fails("edit", change("caf", "x"), "file.not-text").await;
    rig.close().await;
}

#[tokio::test]
async fn replace_all_changes_every_match_and_keeps_the_mode() {
    let mut rig = start().await;
    rig.sh(r"printf 'x\r\nx\r\n' > f; chmod 750 f").await;
    let all =
        |new: &str| json!({ "path": "f", "old_text": "x", "new_text": new, "replace_all": true });

    assert_eq!(rig.ok("edit", all("xy")).await, json!({ "replacements": 2 }));
    assert_eq!(rig.sh("stat -c %a f; cat f").await, "750\nxy\r\nxy\r\n");

    rig.write("f", &"x".repeat(100_000)).await;
    rig.fails("edit", all(&"y".repeat(100_000)), "file.too-large").await;
    rig.close().await;
}

#[tokio::test]
async fn the_largest_edit_fits_the_policy() {
    let mut rig = start().await;
    rig.sh(r"yes $'x\r' | head -c 16777215 > f").await;
    let input = json!({ "path": "f", "old_text": "x", "new_text": "y", "replace_all": true });
    assert_eq!(rig.ok("edit", input).await["replacements"], 16_777_215 / 3);
    rig.close().await;
}
