use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    sync::Arc,
    time::Duration,
};

use proptest::{collection::vec, prelude::*};
use sandplug_sandbox::{Copied, CopyOptions, Result};
use tokio::time::sleep;

use crate::{
    scripted::{Host, Scripted, path},
    seeded,
};

async fn copy_out(host: &Host, files: &Scripted) -> Result<Copied> {
    let mut options = CopyOptions::default();
    options.exclude = vec!["target/".into(), "*.log".into(), "!keep.log".into()];
    host.folder.copy_from_sandbox(files, &path("/t"), ".", &options).await
}

#[tokio::test]
async fn small_files_go_in_batches_large_ones_in_streams_and_links_last() {
    let host = Host::new();
    symlink("../outside", host.at("a-link")).unwrap();
    fs::write(host.at("large"), vec![0; 3 << 20]).unwrap();
    for n in 0..300 {
        fs::write(host.at(&n.to_string()), "x").unwrap();
    }
    // Spawning also shows that the future is `Send`.
    let folder = host.folder.clone();
    let copy = tokio::spawn(async move {
        let files = Scripted::default();
        let copied =
            folder.copy_to_sandbox(".", &files, &path("/t"), &CopyOptions::default()).await;
        (copied.unwrap(), files.calls.into_inner().unwrap())
    });
    let (copied, mut calls) = copy.await.unwrap();

    assert_eq!(copied, Copied { files: 302, bytes: (3 << 20) + 300 });
    assert_eq!(calls.pop().unwrap(), "link /t/a-link ../outside");
    calls.sort();
    assert_eq!(calls, ["batch 256", "batch 44", "chmod /t/large", "stream /t/large"]);
}

#[tokio::test]
async fn a_copy_out_skips_exclusions_strips_setuid_and_can_be_repeated() {
    let host = Host::new();
    let files =
        Scripted::tree(&["d/", "d/a.log", "d/keep.log", "d/target/", "d/l -> ../d/keep.log"]);
    for _ in 0..2 {
        assert_eq!(copy_out(&host, &files).await.unwrap(), Copied { files: 2, bytes: 3 });
    }
    assert_eq!(host.names("d"), ["keep.log", "l"]);
    assert!(!files.calls.lock().unwrap().contains(&"list /t/d/target".into()));
    for name in ["d", "d/l"] {
        assert_eq!(fs::metadata(host.at(name)).unwrap().permissions().mode() & 0o7777, 0o755);
    }
}

#[tokio::test]
async fn a_link_that_could_lead_out_is_refused_before_any_write() {
    for links in [
        &["l -> /etc"][..],
        &["d/l -> ../../outside"],
        &["d/up -> ..", "l -> d/up/.."],
        &["l -> later/.."],
        &["l -> exit/secret"],
        &["d/up -> ..", "l -> d/up/exit"],
        &["l -> l"],
        &["l -> "],
    ] {
        let host = Host::new();
        symlink("../outside", host.at("exit")).unwrap();
        let failure = copy_out(&host, &Scripted::tree(&[&["a", "d/"], links].concat())).await;
        assert_eq!(failure.unwrap_err().code(), "folder.link-escapes", "{links:?}");
        assert_eq!(host.names("."), ["exit"]);
    }
}

#[tokio::test]
async fn nothing_is_written_through_a_link_on_the_host() {
    let host = Host::new();
    symlink("../outside", host.at("d")).unwrap();
    symlink("../outside/secret", host.at("soft")).unwrap();
    fs::hard_link(host.at("../outside/secret"), host.at("hard")).unwrap();

    assert!(copy_out(&host, &Scripted::tree(&["a", "d/", "d/secret"])).await.is_err());
    assert_eq!(host.names("."), ["d", "hard", "soft"]);
    copy_out(&host, &Scripted::tree(&["soft", "hard"])).await.unwrap();
    assert_eq!(fs::read(host.at("soft")).unwrap(), b"new");
    host.assert_outside_is_untouched();
}

#[tokio::test]
async fn a_lying_listing_is_refused() {
    for lines in [&["../outside/x"][..], &["l -> .", "l/x"], &["x/", "x -> ."], &["./"]] {
        let (host, mut files) = (Host::new(), Scripted::tree(lines));
        for (folder, _) in &mut files.entries {
            *folder = path("/t");
        }
        assert_eq!(copy_out(&host, &files).await.unwrap_err().code(), "folder.bad-listing");
        assert!(host.names(".").is_empty());
    }
}

#[tokio::test]
async fn a_file_larger_than_it_claims_is_stopped_and_the_old_one_kept() {
    let host = Host::new();
    fs::write(host.at("endless"), "old").unwrap();
    let failure = copy_out(&host, &Scripted::tree(&["endless"])).await.unwrap_err();
    assert_eq!(failure.code(), "folder.too-large");
    assert_eq!(host.names("."), ["endless"]);
    assert_eq!(fs::read(host.at("endless")).unwrap(), b"old");
}

#[tokio::test]
async fn a_dropped_copy_leaves_no_partial_file() {
    let host = Arc::new(Host::new());
    let copier = host.clone();
    let copy = tokio::spawn(async move { copy_out(&copier, &Scripted::tree(&["stalled"])).await });
    let until_it_holds = async |count| {
        while host.names(".").len() != count {
            sleep(Duration::from_millis(5)).await;
        }
    };
    let cycle = async {
        until_it_holds(1).await;
        copy.abort();
        until_it_holds(0).await;
    };
    tokio::time::timeout(Duration::from_mins(1), cycle).await.unwrap();
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_series_of_copies_makes_a_link_that_leads_out(
        copies in vec(vec(r"(d/)?[ab] -> ((a|b|d|\.|\.\.)/){1,3}", 1..3), 1..5),
    ) {
        let host = Host::new();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        for links in &copies {
            let lines: Vec<_> = links.iter().map(String::as_str).chain(["d/"]).collect();
            let _ = runtime.block_on(copy_out(&host, &Scripted::tree(&lines)));
        }
        let top = host.at("").canonicalize().unwrap();
        for link in ["a", "b", "d/a", "d/b"] {
            prop_assert!(host.at(link).canonicalize().map_or(true, |end| end.starts_with(&top)), "{}", link);
        }
    }
}
