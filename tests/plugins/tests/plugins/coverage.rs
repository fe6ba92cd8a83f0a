//! What the tests claim to cover, against the sources: vendors' operations, and SDKs' functions.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use sandplug_test_guests::workspace;

fn sources(folder: &Path, ending: &str) -> Vec<String> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() && !["guests", "node", "python"].contains(&&*name) {
            found.extend(sources(&path, ending));
        } else if name.ends_with(ending) {
            found.push(fs::read_to_string(&path).unwrap());
        }
    }
    found
}

/// The text of each block that starts at a line's beginning with a header that `is_wanted` takes.
fn blocks(files: &[String], is_wanted: impl Fn(&str) -> bool) -> String {
    let mut inside = false;
    let lines = files.iter().flat_map(|file| file.lines()).filter(|line| {
        inside = is_wanted(line) || (inside && *line != "}");
        inside
    });
    lines.collect()
}

/// `Type::function`, `Type::field`, `Type::Variant`, or a module's function.
fn has_item(files: &[String], path: &str) -> bool {
    let (owner, name) = path.split_once("::").unwrap();
    let is_owner = |line: &str| {
        let mut words = line.split([' ', ':', '<']);
        ["pub", "impl"].contains(&words.next().unwrap()) && words.any(|word| word == owner)
    };
    let text = if owner.starts_with(char::is_lowercase) {
        files.concat()
    } else {
        blocks(files, is_owner)
    };
    let forms = ["fn _(", "fn _<", "pub _:", "    _,", "    _(", "    _ {"];
    forms.iter().any(|form| text.contains(&form.replace('_', name)))
}

#[test]
fn every_operation_names_what_exists_and_the_manual_has_the_totals() {
    let root = workspace();
    let (wit, rust) = (sources(&root.join("wit"), ".wit"), sources(&root.join("host"), ".rs"));
    let tests = sources(&root.join("tests"), ".rs").concat() + &rust.concat();
    let tests: HashSet<_> = tests.split("fn ").filter_map(|it| it.split('(').next()).collect();
    let manual = fs::read_to_string(root.join("docs/platform.md")).unwrap();

    for vendor in ["e2b", "daytona"] {
        let table = fs::read_to_string(root.join(format!("tests/coverage/{vendor}.tsv"))).unwrap();
        let mut rows = table.lines().map(|row| row.split('\t').collect::<Vec<_>>());
        assert_eq!(rows.next().unwrap(), ["area", "operation", "rust", "wit", "test"]);
        let (mut reachable, mut host_only, mut none) = (0, 0, 0);
        for row in rows {
            let [_, _, items, function, test] = row[..] else { panic!("{row:?}") };
            match function.split_once(": ") {
                Some(("none", _)) => {
                    none += 1;
                    continue;
                }
                Some(("host-only", _)) => host_only += 1,
                _ => {
                    let (interface, name) = function.split_once('.').unwrap();
                    let body = blocks(&wit, |line| line == format!("interface {interface} {{"));
                    assert!(body.contains(&format!(" {name}: func(")), "{row:?}");
                    reachable += 1;
                }
            }
            assert!(items.split(", ").all(|item| has_item(&rust, item)), "{row:?}");
            assert!(tests.contains(test), "{row:?}");
        }
        let all = reachable + host_only + none;
        let totals = format!("{vendor}.tsv) | {all} | {reachable} | {host_only} | {none} |");
        assert!(manual.contains(&totals), "{totals}");
    }
    assert!(!has_item(&rust, "Files::fork") && has_item(&rust, "Snapshots::fork"));
}

/// The scenario's tools are all called twice, so this is what makes that hold for each function.
#[test]
fn the_scenario_names_every_function_of_every_sdk() {
    // What only the SDK itself, or its language, calls.
    let internal = "constructor describe finish ifOpen input_schema of_fields readinto take use writable \
                    Input RoundTrip sp_input_json";
    let sdks: [(_, _, _, &[_]); 5] = [
        ("rust/src", ".rs", "sdk-rust/src", &["pub fn ", "    pub fn "]),
        ("python/sandplug_guest", ".py", "sdk-python/scenario", &["    def "]),
        ("js/src", ".ts", "sdk-js/src", &["  static ", "  *", "  "]),
        ("go", ".go", "sdk-go", &["func "]),
        ("c/src", ".c", "probe-c/src", &[]),
    ];
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    let read = |folder: PathBuf, ending: &str| -> String {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| path.to_string_lossy().ends_with(ending));
        let paths = paths.filter(|path| !path.to_string_lossy().ends_with("_test.go"));
        paths.map(|path| fs::read_to_string(path).unwrap()).collect()
    };
    for (sdk, ending, guest, starts) in sdks {
        let source = read(workspace().join("guest-sdk").join(sdk), ending);
        let header = read(workspace().join("guest-sdk/c"), ".h");
        let scenario = read(workspace().join("tests/guests").join(guest), ending);
        let called: HashSet<_> =
            scenario.split(|it| !is_word(it)).chain(internal.split(' ')).collect();

        let declarations = source.lines().filter_map(|line| {
            let rest = starts.iter().find_map(|start| line.strip_prefix(start))?;
            // In Go, a method's receiver comes first.
            let rest =
                rest.split_once(") ").filter(|_| rest.starts_with('(')).map_or(rest, |it| it.1);
            let (name, after) = rest.split_at(rest.find(|it| !is_word(it))?);
            let is_public =
                name.starts_with(if sdk == "go" { char::is_uppercase } else { char::is_lowercase });
            (is_public && after.starts_with(['(', '<', '[']) && !line.ends_with(';'))
                .then_some(name)
        });
        let of_c = header.split(|it| !is_word(it) && it != '(').filter_map(|it| it.split_once('('));
        let of_c = of_c.map(|it| it.0).filter(|name| starts.is_empty() && name.starts_with("sp_"));
        let functions: HashSet<_> = declarations.chain(of_c).collect();
        assert!(functions.len() > 20, "{sdk}: {functions:?}");
        let missing: Vec<_> = functions.difference(&called).collect();
        assert!(missing.is_empty(), "tests/guests/{guest} does not call {missing:?}");
    }
}
