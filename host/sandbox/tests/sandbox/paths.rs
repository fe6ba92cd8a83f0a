use proptest::prelude::*;
use sandplug_sandbox::SandboxPath;

use crate::seeded;

fn path(text: &str) -> SandboxPath {
    SandboxPath::parse(text).unwrap()
}

#[test]
fn paths_are_normalised_from_the_home_folder() {
    for (text, expected) in [
        (".", "/home/user"),
        ("~", "/home/user"),
        ("~//a/", "/home/user/a"),
        ("~other", "/home/user/~other"),
        ("a/./b/../c", "/home/user/a/c"),
        ("../../../..", "/"),
        ("//etc//.../", "/etc/..."),
    ] {
        assert_eq!(path(text).as_str(), expected);
    }
}

#[test]
fn an_empty_nul_or_overlong_path_is_refused() {
    for text in ["", "a\0b", &"a/".repeat(2048)] {
        assert_eq!(SandboxPath::parse(text).unwrap_err().code(), "path.invalid");
    }
}

#[test]
fn a_longer_name_is_not_under_a_shorter_one() {
    assert_eq!(path("/work/a/b").relative_to(&path("/work")), Some("a/b"));
    assert_eq!(path("/workspace").relative_to(&path("/work")), None);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_parsed_path_is_in_its_final_form(text in r"(/|\.|\.\.|a|é|~| ){1,16}") {
        let parsed = path(&text);
        prop_assert_eq!(&path(parsed.as_str()), &parsed);
        match parsed.parent() {
            None => prop_assert_eq!(parsed, SandboxPath::root()),
            Some(parent) => {
                prop_assert!(parsed.as_str().split('/').skip(1).all(|part| !["", ".", ".."].contains(&part)));
                prop_assert_eq!(parsed.relative_to(&parent), Some(parsed.name()));
                prop_assert_eq!(&parent.join(parsed.name()).unwrap(), &parsed);
            }
        }
    }
}
