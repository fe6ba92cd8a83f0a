use std::time::Duration;

use anyhow::Result;
use proptest::{prelude::*, test_runner::RngSeed};
use sandplug::{
    AccountGrant, GitSecret, HttpGrant, HttpSecret, KeptGrant, Limits, PlaceholderSecret,
    PlatformGrant, Policy, PortGrant, RegistrySecret, SandboxGrant, SecretGrant, SharingGrant,
    SnapshotGrant, StateGrant, TemplateGrant, VolumeGrant,
    sandbox::{AccountArea, SandboxPath},
};

use crate::rig::{Rig, assert_says};

const EVERY_KEY: &str = include_str!("../../../../tests/frozen/every-key.toml");

fn beyond_sandboxes() -> Result<Policy> {
    use AccountArea::{Events, Metrics, Secrets, Tags, Templates, Webhooks};

    let (mut sharing, mut http) = (SharingGrant::default(), HttpGrant::default());
    (sharing.files, sharing.ports, sharing.tokens) = (true, true, true);
    sharing.max_lifetime = Duration::from_hours(3);
    (http.allow, http.deny) =
        (vec!["api.example.invalid:443".parse()?], vec!["no.example.invalid".parse()?]);
    let (mut templates, mut platform) = (TemplateGrant::default(), PlatformGrant::default());
    (templates.max_live, templates.images) = (3, vec!["python:*".into()]);
    (platform.secrets, platform.audiences) =
        (vec!["KEY".into()], vec!["sts.example.invalid".into()]);
    platform.proxies = vec!["socks5://proxy.example.invalid:1080".into()];
    (platform.header_rules, platform.mcp, platform.vendor_options) =
        (true, true, vec!["secure".into()]);
    let mut account = AccountGrant::default();
    (account.read, account.write) =
        (vec![Secrets, Events, Webhooks, Metrics, Templates, Tags], vec![Tags]);
    let mut header = HttpSecret::new("api.example.invalid".parse()?, "Authorization");
    let mut git = GitSecret::new("git.example.invalid".parse()?, "bot");
    (header.format, git.store) = ("Bearer {}".into(), true);
    let (mut token, mut stored) = (SecretGrant::default(), SecretGrant::default());
    (token.from_env, token.http, token.git) = (Some("TOKEN".into()), Some(header), Some(git));
    token.registry = Some(RegistrySecret::new("images.example.invalid", "bot"));
    let server = "api.example.invalid".parse()?;
    token.placeholder = Some(PlaceholderSecret::new("TOKEN", server, "X-Token"));
    (token.env, token.platform) = (true, true);
    (stored.from_file, stored.env) = (Some("/run/secrets/stored".into()), true);
    Ok(Policy::new()
        .pin(&"0123456789abcdef".repeat(4))?
        .allow_sharing(sharing)
        .allow_http(http)
        .allow_function("model")
        .allow_templates(templates)
        .allow_platform(platform)
        .allow_account(account)
        .allow_secret("token", token)
        .allow_secret("stored", stored))
}

/// The host lists a table's keys when it refuses another, so a new one can't be left out.
#[test]
fn the_policy_with_every_key_has_every_key() {
    for line in
        EVERY_KEY.lines().filter(|line| line.starts_with('[') || line.starts_with("version"))
    {
        let text = EVERY_KEY.replacen(&format!("{line}\n"), &format!("{line}\nstray = 1\n"), 1);
        let error = text.parse::<Policy>().unwrap_err().to_string();
        let rest = EVERY_KEY.split_once(line).unwrap().1;
        let is_whole = line.starts_with("version") || line.starts_with("[secrets");
        let table = if is_whole { EVERY_KEY } else { rest.split("\n[").next().unwrap() };
        for key in error.split('`').skip(3).step_by(2) {
            let spellings = [format!("{key} = "), format!("[{key}]"), format!("[{key}.")];
            assert!(spellings.iter().any(|it| table.contains(it)), "{line} lacks `{key}`");
        }
    }
}

#[test]
fn the_file_and_the_builder_say_the_same() -> Result<()> {
    let mut limits = Limits::default();
    (limits.memory, limits.output, limits.log) = (64 << 20, 1 << 20, 2 << 20);
    (limits.cpu_time, limits.call_time) = (Duration::from_secs(5), Duration::from_mins(2));
    (limits.handles, limits.streams, limits.actions, limits.folder_writes) = (10, 3, 99, 1024);
    let mut grant = SandboxGrant::default();
    (grant.templates, grant.network) =
        (vec!["a".into(), "b".into()], vec!["*.example.invalid".parse()?]);
    grant.network_deny = vec!["no.example.invalid".parse()?];
    (grant.lifetime, grant.max_creates_per_minute) = (Some(Duration::from_mins(10)), 7);
    (grant.wake_on_request, grant.macos) = (true, true);
    (grant.regions, grant.max_gpus) = (vec!["eu".into()], 1);
    (grant.max_live, grant.max_lifetime) = (2, Duration::from_hours(1));
    (grant.max_cpus, grant.max_memory_mib, grant.max_disk_mib) = (Some(4), Some(2048), Some(3072));
    let (mut snapshots, mut volumes) = (SnapshotGrant::default(), VolumeGrant::default());
    (snapshots.max_live, volumes.max_live) = (5, 6);
    let (mut ports, mut state) = (PortGrant::default(), StateGrant::default());
    (ports.public, state.max_size, state.max_keys) = (true, 8192, 9);
    let mut kept = KeptGrant::default();
    (kept.sandboxes, kept.snapshots, kept.volumes, kept.templates) = (1, 2, 3, 4);
    let built = beyond_sandboxes()?
        .limits(limits)
        .allow_sandboxes(grant)
        .allow_snapshots(snapshots)
        .allow_volumes(volumes)
        .allow_ports(ports)
        .allow_kept(kept)
        .allow_state(state)
        .allow_processes()
        .allow_terminals()
        .allow_file_reads(SandboxPath::root())
        .allow_file_writes(SandboxPath::home())
        .allow_folder_reads("repo")
        .allow_folder_writes("out");

    assert_eq!(EVERY_KEY.parse::<Policy>()?, built);
    assert_eq!("version = 1".parse::<Policy>()?, Policy::new());
    Ok(())
}

#[test]
fn a_file_as_people_save_and_type_it_reads_the_same() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let mut variants = vec![format!("\u{feff}\r\n\r\n{}", EVERY_KEY.replace('\n', "\r\n"))];
    let sizes = ["64mb", "64 MiB", "64M", " 64 Mi", "65536kb", "0.0625 GB"];
    variants.extend(sizes.map(|size| EVERY_KEY.replace("64MiB", size)));
    variants
        .extend(["2M", "2 minutes", "120s", "1m 60s"].map(|time| EVERY_KEY.replace("2m", time)));

    for text in variants {
        std::fs::write(&file, &text)?;
        assert_eq!(Policy::from_file(&file)?, EVERY_KEY.parse()?, "{text}");
    }
    Ok(())
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let cases = [
        ("max-live", "max_live", "line 17: unknown key `max_live`, expected one of `templates`"),
        ("max-live ", "max-live\u{a0}", "the line has a no-break space"),
        ("[terminals]", "[terminal]", "line 32: unknown key `terminal`"),
        ("[processes]", "[processes]\nenabled = false", "line 32: unknown key `enabled`"),
        (r#""64MiB""#, "64", "line 5: 64 is not a size with its unit"),
        ("64MiB", "64", "line 5: \"64\" is not a size with its unit"),
        ("64MiB", "-1MiB", "is not a size"),
        ("5s", "0s", "line 6: \"0s\" is not a time"),
        ("2GiB", "2KiB", "line 20: a sandbox's size must be from 1MiB"),
        ("/home/user/", "src", "line 36: `src` must be an absolute path"),
        ("/home/user/", "/home/**", "with no `*`"),
        (
            "*.example.invalid",
            "https://example.invalid",
            "line 22: `https://example.invalid` is not",
        ),
        ("*.example.invalid", "10.0.0.0/8", "a private address needs an `IP:port`"),
        ("10m", "2h", "`sandboxes.lifetime` is longer than `max-lifetime`"),
        ("max-keys", "keys", "line 59: unknown key `keys`"),
        ("repo", "/srv/repo", "--dir NAME=PATH"),
        ("version = 1", "version = 2\nnew = true", "reads version 1, not 2"),
        ("version = 1", "", "make `version = 1` its first line"),
    ];
    for (right, wrong, words) in cases {
        let error = EVERY_KEY.replace(right, wrong).parse::<Policy>().unwrap_err();
        assert!(error.is_usage());
        assert_says(&error, "policy.invalid", words);
    }
}

#[tokio::test]
async fn the_suggested_policy_grants_what_the_plugin_requests() -> Result<()> {
    let plugin = Rig::new().await?.plugin;
    let mut kept = KeptGrant::default();
    (kept.sandboxes, kept.snapshots, kept.volumes, kept.templates) = (1, 1, 1, 1);
    let mut sharing = sandplug::SharingGrant::default();
    (sharing.files, sharing.ports) = (true, true);
    let expected = Policy::new()
        .allow_snapshots(SnapshotGrant::default())
        .allow_volumes(VolumeGrant::default())
        .allow_ports(PortGrant::default())
        .allow_http(sandplug::HttpGrant::default())
        .allow_sharing(sharing)
        .allow_templates(sandplug::TemplateGrant::default())
        .allow_kept(kept)
        .allow_state(StateGrant::default())
        .allow_sandboxes(SandboxGrant::default())
        .allow_processes()
        .allow_terminals()
        .allow_file_reads(SandboxPath::root())
        .allow_file_writes(SandboxPath::home());

    assert_eq!(plugin.suggested_policy().parse::<Policy>()?, expected);
    assert!(plugin.warnings()[0].contains("guard rail"));
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_policy_is_read_or_refused_with_a_reason(
        at in 0..EVERY_KEY.len(),
        length in 0..12_usize,
        insert in r#"[0-9a-zé"\[\]=.\n -]{0,24}"#,
    ) {
        let mut text = EVERY_KEY.to_owned();
        text.replace_range(at..(at + length).min(text.len()), &insert);
        if let Err(error) = text.parse::<Policy>() {
            let places = ["line ", "version", "`sandboxes.lifetime`", "`digest`", "the secret `", "` is not a valid "];
            prop_assert!(places.iter().any(|place| error.to_string().contains(place)));
        }
    }
}
