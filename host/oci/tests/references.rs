//! Our parser of image names, beside that of the `oci-spec` crate.

use sandplug_oci::{Reference, parse_docker_reference};

#[test]
fn seeded_names_are_read_as_the_reference_parser_reads_them() {
    let (hash, long) = (format!("@sha256:{}", "aB09".repeat(16)), "a".repeat(124));
    let words = ["a", "b0", "Up", "localhost", "docker.io", "index.docker.io", "5000", &long];
    let marks =
        ["/", "/", "/", ":", ":", ".", "-", "--", "_", "__", "", "@", " ", &hash, "@sha512:0"];
    let mut seed = 25_u32;
    let mut pick = |count: usize| {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (seed >> 16) as usize % count
    };

    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut text = String::new();
        for turn in 0..pick(9) {
            let choices = if (turn % 2 == 0) == (pick(12) > 0) { &words[..] } else { &marks };
            text.extend(choices.get(pick(choices.len())).copied());
        }
        let ours = parse_docker_reference(&text).ok();
        assert_eq!(ours, text.parse::<Reference>().ok(), "{text}");
        accepted += u32::from(ours.is_some());
    }
    assert!(accepted > 2000, "{accepted}");
}

#[test]
fn a_tag_outside_ascii_is_refused() {
    assert!(parse_docker_reference("python:é").is_err());
}
