use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use sandplug_sandbox::{CopyOptions, EntryKind};

use crate::scripted::{Host, Scripted, path};

#[tokio::test]
async fn files_are_written_listed_and_read() {
    let host = Host::new();
    host.folder.write("src/a.py", "first".into()).await.unwrap();
    fs::set_permissions(host.at("src/a.py"), Permissions::from_mode(0o750)).unwrap();
    symlink("a.py", host.at("src/link")).unwrap();
    host.folder.write("./src/link", "12345".into()).await.unwrap();

    let [file, link] = &host.folder.list("src").await.unwrap()[..] else { panic!("not two") };
    assert_eq!((file.path.as_str(), file.size, file.mode), ("/src/a.py", 5, 0o750));
    assert_eq!((link.kind, link.target.as_deref()), (EntryKind::Symlink, Some("a.py")));
    assert_eq!(host.folder.read(file.path.as_str(), 5).await.unwrap(), b"12345");
    assert_eq!(host.folder.read("src/a.py", 4).await.unwrap_err().code(), "file.too-large");
    assert_eq!(host.folder.read("nope", 4).await.unwrap_err().code(), "file.not-found");
    assert_eq!(host.folder.write(".", "".into()).await.unwrap_err().code(), "file.is-dir");
}

#[tokio::test]
async fn no_path_leaves_the_folder_or_tells_where_it_is() {
    let host = Host::new();
    symlink("../outside", host.at("relative")).unwrap();
    symlink(host.at("../outside"), host.at("absolute")).unwrap();
    symlink("../outside/new", host.at("dangling")).unwrap();
    let (files, options) = (Scripted::tree(&["secret"]), CopyOptions::default());
    let place = host.at("").parent().unwrap().display().to_string();

    for way in ["../outside", "a/../../outside", "relative", "absolute", "dangling"] {
        let secret = format!("{way}/secret");
        for failure in [
            host.folder.read(&secret, 100).await.unwrap_err(),
            host.folder.write(&secret, "x".into()).await.unwrap_err(),
            host.folder.write(way, "x".into()).await.unwrap_err(),
            host.folder.list(way).await.unwrap_err(),
            host.folder.copy_to_sandbox(way, &files, &path("/t"), &options).await.unwrap_err(),
            host.folder.copy_from_sandbox(&files, &path("/t"), way, &options).await.unwrap_err(),
        ] {
            assert!(!failure.message().contains(&place), "{failure}");
        }
    }
    host.assert_outside_is_untouched();
}

#[tokio::test]
async fn a_fifo_is_refused_or_left_out() {
    let (host, files) = (Host::new(), Scripted::default());
    assert!(Command::new("mkfifo").arg(host.at("pipe")).status().unwrap().success());
    assert_eq!(host.folder.read("pipe", 1).await.unwrap_err().code(), "file.invalid");
    assert_eq!(host.folder.write("pipe", "x".into()).await.unwrap_err().code(), "file.invalid");
    assert_eq!(host.folder.list("pipe").await.unwrap_err().code(), "file.not-dir");
    host.folder.copy_to_sandbox(".", &files, &path("/t"), &CopyOptions::default()).await.unwrap();
    assert_eq!(*files.calls.lock().unwrap(), ["mkdir /t"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_name_that_is_not_utf8_is_named_and_can_be_excluded() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let (host, files, mut options) = (Host::new(), Scripted::default(), CopyOptions::default());
    fs::write(host.at("").join(OsStr::from_bytes(b"caf\xe9.txt")), "").unwrap();
    let failure =
        host.folder.copy_to_sandbox(".", &files, &path("/t"), &options).await.unwrap_err();
    assert_eq!(failure.message(), "the name `caf\u{fffd}.txt` in `.` is not UTF-8; rename it");
    options.exclude.push("*.txt".into());
    host.folder.copy_to_sandbox(".", &files, &path("/t"), &options).await.unwrap();
}
