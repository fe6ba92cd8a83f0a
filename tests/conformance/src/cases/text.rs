//! Finding files by content and by name, and replacing text.

use sandplug_sandbox::{
    Failure,
    FailureKind::{Invalid, NotFound},
    Files, NewFile,
};

use crate::{
    machine::{Machine, assert_fails, path},
    trial::Trial,
};

async fn with_files(trial: &Trial, files: &[(&str, &str)]) -> Machine {
    let machine = trial.machine().await;
    let files = files.iter().map(|(name, text)| NewFile::new(path(name), text.to_string()));
    machine.fs().write_many(files.collect()).await.into_iter().for_each(Result::unwrap);
    machine
}

async fn lines(files: &dyn Files, text: &str, max_matches: usize) -> Vec<String> {
    let found = files.find_text(&path("t"), text, max_matches).await.unwrap();
    let name = |it: &sandplug_sandbox::SandboxPath| it.relative_to(&path("t")).unwrap().to_owned();
    found.iter().map(|it| format!("{}:{}:{}", name(&it.path), it.line, it.content)).collect()
}

pub(crate) async fn text_is_found_literally_and_in_order(trial: &Trial) {
    let tree = [
        ("t/a/é\n", "-a.* last"),
        ("t/a.txt", "no\r\n-a.*\r\n\n-a.* -a.*\n"),
        ("t/.hidden", "-a.*\n-abc\n-A.*\n"),
        ("outside/x", "-a.*\n"),
    ];
    let files = with_files(trial, &tree).await.fs();
    files.symlink(&path("t/folder-link"), "../outside").await.unwrap();
    files.symlink(&path("t/file-link"), "../outside/x").await.unwrap();

    let all = [".hidden:1:-a.*", "a.txt:2:-a.*", "a.txt:4:-a.* -a.*", "a/é\n:1:-a.* last"];
    assert_eq!(lines(&*files, "-a.*", 100).await, all);
    assert_eq!(lines(&*files, "-a.*", 2).await, all[..2]);
    assert!(lines(&*files, "-a.*", 0).await.is_empty());
    assert!(lines(&*files, "*\n-abc", 100).await.is_empty());
}

pub(crate) async fn a_long_line_is_searched_whole_and_returned_cut(trial: &Trial) {
    let line = format!("{}needle{}\n", "é".repeat(400_000), "x".repeat(800_000));
    let machine =
        with_files(trial, &[("t/f", &format!("{line}{}needle", "y".repeat(900_000)))]).await;

    let found = lines(&*machine.fs(), "needle", 100).await;
    assert!(found == [format!("f:1:{}", "é".repeat(2048)), format!("f:2:{}", "y".repeat(4096))]);
}

pub(crate) async fn names_are_found_by_star_and_question_mark_alone(trial: &Trial) {
    let tree =
        ["t/a.rs", "t/é.rs", "t/[a].rs", "t/d.rs/ab.rs", "outside/b.rs"].map(|name| (name, ""));
    let files = with_files(trial, &tree).await.fs();
    files.symlink(&path("t/link"), "../outside").await.unwrap();
    let found = async |pattern| files.find_names(&path("t"), pattern).await.unwrap();

    assert_eq!(found("?.rs").await, ["t/a.rs", "t/d.rs", "t/é.rs"].map(path));
    assert_eq!(found("*b*").await, [path("t/d.rs/ab.rs")]);
    assert_eq!(found("[a].rs").await, [path("t/[a].rs")]);
    assert_eq!(found("link").await, [path("t/link")]);
    assert_eq!(found("t").await, []);
}

pub(crate) async fn a_sandboxs_variables_do_not_act_on_file_calls(trial: &Trial) {
    let loader = [("LD_DEBUG", "libs"), ("LD_DEBUG_OUTPUT", "/home/user/loaded")];
    let variables = loader.map(|(name, value)| (name.into(), value.into()));
    let files = trial.machine_with(|spec| spec.env.extend(variables)).await.fs();

    files.symlink(&path("link"), "nowhere").await.unwrap();
    assert_eq!(files.find_names(&path("."), "l*").await.unwrap(), [path("link")]);
}

pub(crate) async fn a_search_needs_a_folder_and_something_to_look_for(trial: &Trial) {
    let files = with_files(trial, &[("f", "x")]).await.fs();
    for (folder, pattern, kind, code) in [
        ("missing", "x", NotFound, "file.not-found"),
        ("f", "x", Invalid, "file.not-dir"),
        (".", "", Invalid, "file.pattern"),
        (".", "\0", Invalid, "file.pattern"),
    ] {
        assert_fails(files.find_text(&path(folder), pattern, 1).await, kind, code);
        assert_fails(files.find_names(&path(folder), pattern).await, kind, code);
    }
    assert_fails(files.replace_text(&[path("f")], "", "y").await, Invalid, "file.pattern");
}

pub(crate) async fn text_is_replaced_literally_with_a_result_for_each_file(trial: &Trial) {
    let files = with_files(trial, &[("a", "x.\r\nx.x-"), ("none", "y"), ("d/f", "")]).await.fs();
    files.chmod(&path("a"), 0o750).await.unwrap();

    let paths = ["a", "missing", "d", "none"].map(path);
    let results = files.replace_text(&paths, "x.", r"$0\1&x.").await.unwrap();

    let codes: Vec<_> = results.iter().map(|it| it.as_ref().err().map(Failure::code)).collect();
    assert_eq!(codes, [None, Some("file.not-found"), Some("file.is-dir"), None]);
    let mut contents = files.read_many(&paths, 100).await;
    assert_eq!(contents.remove(0).unwrap(), b"$0\\1&x.\r\n$0\\1&x.x-");
    assert_fails(contents.remove(0), NotFound, "file.not-found");
    assert_eq!(contents.remove(1).unwrap(), b"y");
    assert_eq!(files.stat(&paths[0]).await.unwrap().mode, 0o750);
}
