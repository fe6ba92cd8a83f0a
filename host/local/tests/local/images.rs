//! Pulling, importing, stacking and removing images.

use std::{fs, process, sync::LazyLock, time::Duration};

use sandplug_local::Local;
use sandplug_sandbox::{
    Command, Home, Provider, SandboxSpec,
    feature::SEPARATE_USERS,
    templates::{Log, Recipe},
};
use sandplug_standin::{
    images::{Image, Layer, Packing, Registry, gzip},
    web::Reply,
};
use sandplug_test_guests::machine_has;
use tempfile::TempDir;

use crate::fixture::{self, Machine, assert_code, entries, eventually, path, public_folder};

const QUIET: Log = &|_| ();
/// No bash, as in Alpine.
pub(crate) static TOOLS: LazyLock<Layer> =
    LazyLock::new(|| Layer::of_programs("sh cat chown find id ls mkdir mv rm sort stat env"));

pub(crate) struct Rig {
    pub(crate) home: TempDir,
    pub(crate) local: Local,
    pub(crate) registry: Registry,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let home = public_folder();
        Self { local: fixture::local_at(home.path()), home, registry: Registry::start() }
    }

    /// Of the tools, and then these.
    pub(crate) fn push(&self, tag: &str, layers: &[Layer]) -> String {
        self.registry.push(tag, &[&Image::of([TOOLS.clone()].iter().chain(layers).cloned())])
    }

    pub(crate) async fn start(&self, template: &str) -> Machine {
        Machine::with(&self.local, &SandboxSpec::default().template(template)).await
    }

    async fn assert_is_empty(&self) {
        assert_eq!(self.local.images().await.unwrap(), []);
        assert_eq!(entries(self.home.path(), "local-snapshots"), 0);
    }
}

fn note(text: &str) -> Layer {
    Layer::default().file("note", 0o644, 0, text)
}

#[tokio::test]
async fn an_image_is_pulled_once_and_then_needs_no_registry() {
    let Rig { home: _home, local, registry } = Rig::new();
    let tool = Layer::default().file("opt/bin/tool", 0o755, 0, "#!/bin/sh\necho $GREETING");
    let mut image = Image::of([TOOLS.clone(), tool]);
    image.env = ["PATH=/opt/bin:/bin", "GREETING=a=b c", "HOME=/root"].map(Into::into).into();
    let foreign = Image { architecture: Some("s390x"), ..Image::of([note("other")]) };
    let spec = SandboxSpec::default().template(registry.push("1", &[&foreign, &image]));

    let first = Machine::with(&local, &spec).await;
    drop(registry);
    let second = Machine::with(&local, &spec).await;

    for machine in [&first, &second] {
        assert_eq!(machine.run(Command::new(["tool"])).await.stdout, b"a=b c\n");
        let look = "echo $(id -un) $HOME $PWD *; echo > mine; ls /bin/git /usr/share || true";
        assert_eq!(machine.sh(look).await, "user /home/user /home/user *\n");
    }
    let missing = first.run(Command::new(["git"])).await;
    assert!(String::from_utf8_lossy(&missing.stderr).contains("install it"));
    second.stop().await;
    second.resume().await;
    assert_eq!(second.sh("tool; ls").await, "a=b c\nmine\n");
}

#[tokio::test]
async fn each_packing_and_archive_gives_the_same_files() {
    let rig = Rig::new();
    let image = |text: &str, packing| Image { packing, ..Image::of([note(text)]) };
    let mut names = Vec::new();
    for (text, packing) in [("gzip", Packing::Gzip), ("zstd", Packing::Zstd)] {
        names.push((text, rig.registry.push(text, &[&image(text, packing)])));
    }
    let archives = [
        ("saved", image("saved", Packing::Plain).docker_archive("app:1"), None),
        ("zipped", gzip(&image("zipped", Packing::Plain).docker_archive("a.b/c")), None),
        ("layout", image("layout", Packing::Zstd).oci_archive(), Some("oci://localhost/x")),
    ];
    for (text, archive, name) in archives {
        let file = rig.home.path().join(text);
        fs::write(&file, archive).unwrap();
        names.push((text, rig.local.import_image(file, name, QUIET).await.unwrap().name));
    }

    let imported: Vec<_> = names.iter().skip(2).map(|(_, name)| name).collect();
    assert_eq!(
        imported,
        ["oci://docker.io/library/app:1", "oci://a.b/c:latest", "oci://localhost/x:latest"]
    );
    for (text, name) in names {
        assert_eq!(
            rig.start(&name).await.fs().read(&path("/note"), 9).await.unwrap(),
            text.as_bytes()
        );
    }
    assert_code(
        rig.local.import_image(rig.home.path().join("layout"), None, QUIET).await,
        "image.name",
    );
    assert_code(rig.local.import_image("/etc/passwd", None, QUIET).await, "image.invalid");
}

#[tokio::test]
async fn layers_stack_as_umoci_stacks_them() {
    if !fixture::is_root() || !machine_has("command -v umoci") {
        return;
    }
    let new = || Layer::default().folder("t", 0o755, 0);
    let lower = (new().folder("t/gone", 0o755, 0).empty("t/gone/a").empty("t/removed"))
        .folder("t/opaque", 0o750, 7)
        .folder("t/opaque/inner", 0o755, 0)
        .empty("t/opaque/inner/old")
        .empty("t/opaque/old")
        .file("t/to-folder", 0o644, 0, "file")
        .folder("t/to-file", 0o755, 0)
        .empty("t/to-file/a")
        .folder("t/private", 0o2700, 33)
        .file("t/setuid", 0o4755, 1000, "x")
        .file("t/first", 0o600, 65_534, "linked")
        .symlink("t/link", "private");
    let upper = (new().empty("t/.wh.gone").empty("t/.wh.removed"))
        .folder("t/opaque/inner", 0o700, 0)
        .empty("t/opaque/inner/new")
        .empty("t/opaque/.wh..wh..opq")
        .empty("t/opaque/newer")
        .folder("t/to-folder", 0o555, 0)
        .empty("t/to-folder/a")
        .file("t/to-file", 0o644, 0, "file")
        .empty("t/private/implied")
        .empty("t/link/through")
        .hard_link("t/second", "t/first")
        .empty("t/own")
        .empty("t/.wh.own");
    let top = new().folder("t/gone", 0o755, 0).empty("t/.wh.never-there");
    let (rig, image) = (Rig::new(), Image::of([TOOLS.clone(), lower, upper, top]));
    let list = r"cd t; find . -type d -printf '%p %m %U:%G\n' -o -printf '%p %y %m %U:%G %n %s %l %Ts\n' | LC_ALL=C sort";

    fs::write(rig.home.path().join("image.tar"), image.oci_archive()).unwrap();
    let script = format!(
        "mkdir layout; tar -C layout -xf image.tar; umoci raw unpack --image layout:latest root >&2; cd root && {list}"
    );
    let theirs =
        process::Command::new("sh").args(["-ec", &script]).current_dir(&rig.home).output().unwrap();
    assert!(theirs.status.success(), "{}", String::from_utf8_lossy(&theirs.stderr));
    let machine = rig.start(&rig.registry.push("1", &[&image])).await;
    let ours = machine.run(Command::shell(list).user("root").cwd(path("/"))).await;

    assert_eq!(String::from_utf8_lossy(&ours.stdout), String::from_utf8_lossy(&theirs.stdout));
}

#[tokio::test]
async fn a_layer_that_ends_right_after_its_last_file_is_whole() {
    if !machine_has("command -v umoci") {
        return;
    }
    let rig = Rig::new();
    fs::write(rig.home.path().join("tools.tar"), Image::of([TOOLS.clone()]).oci_archive()).unwrap();
    let script = "mkdir layout; tar -C layout -xf tools.tar; echo inserted > note
        umoci insert --rootless --image layout:latest note /note; tar -C layout -cf image.tar .";
    let made = process::Command::new("sh").args(["-ec", script]).current_dir(&rig.home).status();
    assert!(made.unwrap().success());

    let (archive, name) = (rig.home.path().join("image.tar"), "oci://example.com/inserted:1");
    rig.local.import_image(archive, Some(name), QUIET).await.unwrap();

    assert_eq!(rig.start(name).await.sh("cat /note").await, "inserted\n");
}

#[tokio::test]
async fn images_share_layers_and_pulls_at_once_share_the_work() {
    let rig = Rig::new();
    let names = ["a", "b"].map(|tag| rig.push(tag, &[note(tag)]));
    let others = [(); 4].map(|()| fixture::local_at(rig.home.path()));
    let pulls =
        others.iter().zip(names.iter().cycle()).map(|(it, name)| it.pull_image(name, QUIET));

    futures::future::try_join_all(pulls).await.unwrap();

    assert_eq!([&*TOOLS, &note("a"), &note("b")].map(|it| rig.registry.downloads(it)), [1; 3]);
}

#[tokio::test]
async fn a_layer_stays_while_a_sandbox_or_a_snapshot_needs_it() {
    let rig = Rig::new();
    let [used, unused] = ["used", "unused"].map(|tag| rig.push(tag, &[note(tag)]));
    rig.local.pull_image(&unused, QUIET).await.unwrap();
    let machine = rig.start(&used).await;
    let snapshots = rig.local.snapshots().unwrap();
    let snapshot = snapshots.create(machine.id(), "kept", None).await.unwrap();

    let pruned = rig.local.prune_images().await.unwrap();
    assert_eq!(pruned.iter().map(|it| &it.name).collect::<Vec<_>>(), [&unused]);
    rig.local.remove_image(&used).await.unwrap();
    assert_code(rig.local.remove_image(&used).await, "image.not-found");
    machine.stop().await;
    machine.resume().await;
    assert_eq!(machine.sh("cat /note").await, "used");
    drop(machine);

    let spec = fixture::spec(|spec| spec.snapshot = Some(snapshot.id.clone()));
    assert_eq!(Machine::with(&rig.local, &spec).await.sh("cat /note").await, "used");
    snapshots.delete(&snapshot.id).await.unwrap();
    rig.assert_is_empty().await;
}

#[tokio::test]
async fn a_moved_tag_changes_only_when_it_is_pulled() {
    let rig = Rig::new();
    let name = rig.push("1", &[note("old")]);
    let old = rig.start(&name).await;
    rig.push("1", &[note("new")]);

    assert_eq!(rig.start(&name).await.sh("cat /note").await, "old");
    rig.local.pull_image(&name, QUIET).await.unwrap();
    assert_eq!(rig.start(&name).await.sh("cat /note").await, "new");
    assert_eq!(old.sh("cat /note").await, "old");
}

#[tokio::test]
async fn an_image_of_many_layers_can_be_saved_and_restored() {
    let rig = Rig::new();
    let layers: Vec<_> = (0..40).map(|at| Layer::default().empty(&format!("many/{at}"))).collect();
    let machine = rig.start(&rig.push("1", &layers)).await;
    machine.sh("echo mine > file").await;

    let snapshot = rig.local.snapshots().unwrap().create(machine.id(), "s", None).await.unwrap();
    let copy =
        Machine::with(&rig.local, &fixture::spec(|it| it.snapshot = Some(snapshot.id))).await;

    assert_eq!(copy.sh("set -- /many/*; echo $#; cat file").await, "40\nmine\n");
}

#[tokio::test]
async fn a_bad_image_gives_one_message_and_leaves_nothing() {
    let mut rig = Rig::new();
    rig.local =
        Local::builder().home(Home::at(&rig.home)).max_image_size(32 << 20).build().unwrap();
    let outside = public_folder();
    fixture::set_mode(outside.path(), 0o777);
    let outside_path = outside.path().to_str().unwrap();
    let (layer, forged, short) = (Layer::default, note("real"), note("whole"));
    let foreign = Image { architecture: Some("s390x"), ..Image::of([note("x")]) };
    let cases = [
        (rig.registry.name("missing"), "registry.not-found", "no such name or tag"),
        ("oci://python:3.13".into(), "registry.reference", "oci://REGISTRY/NAME:TAG"),
        (rig.registry.push("foreign", &[&foreign]), "image.platform", "only for: linux/s390x"),
        (
            rig.push("forged", std::slice::from_ref(&forged)),
            "image.invalid",
            "does not have the digest",
        ),
        (rig.push("short", std::slice::from_ref(&short)), "image.invalid", "layer 2 of 2"),
        (rig.push("path", &[layer().empty("a/../../b")]), "image.invalid", "leads out"),
        (rig.push("whiteout", &[layer().empty("bin/.wh...")]), "image.invalid", "leads out"),
        (
            rig.push("link", &[layer().symlink("a", outside_path).empty("a/b")]),
            "image.invalid",
            "leads out",
        ),
        (
            rig.push("hard", &[layer().hard_link("a", "../etc/passwd")]),
            "image.invalid",
            "leads out",
        ),
        (
            rig.push("hosts", &[layer().hard_link("a", "/etc/passwd")]),
            "image.invalid",
            "cannot link",
        ),
        (
            rig.push("huge", &[layer().file("a", 0o644, 0, vec![0; 33 << 20])]),
            "image.invalid",
            "32 MiB",
        ),
    ];
    rig.registry.spoil(&forged, |mut tar| {
        tar.splice(512..516, *b"fake");
        Reply::new(200, tar)
    });
    rig.registry
        .spoil(&short, |tar| Reply::new(200, tar.into_iter().take(514).collect::<Vec<_>>()));

    for (name, code, words) in cases {
        let failure =
            rig.local.create(&SandboxSpec::default().template(&name)).await.err().unwrap();
        assert!(failure.code() == code && failure.message().contains(words), "{name}: {failure:?}");
        rig.assert_is_empty().await;
    }
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
}

#[tokio::test]
async fn a_pull_that_is_given_up_leaves_nothing_and_can_be_repeated() {
    let (rig, slow) = (Rig::new(), note("slow"));
    let name = rig.push("1", std::slice::from_ref(&slow));
    rig.registry.spoil(&slow, |tar| {
        Reply::new(200, tar.into_iter().take(600).collect::<Vec<_>>()).then_stall()
    });

    tokio::select! {
        outcome = rig.local.pull_image(&name, QUIET) => unreachable!("{outcome:?}"),
        () = eventually("it downloads", async || rig.registry.downloads(&slow) == 1) => {}
    }

    eventually("it has tidied up", async || entries(rig.home.path(), "local-snapshots") == 0).await;
    rig.push("1", &[slow]);
    assert_eq!(rig.start(&name).await.sh("cat /note").await, "slow");
}

#[tokio::test]
async fn devices_and_mount_points_of_a_layer_are_not_taken_as_they_are() {
    let rig = Rig::new();
    let odd = Layer::default().device("null").symlink("dev", "/etc").symlink("proc", "/");
    let machine = rig.start(&rig.push("1", &[odd])).await;

    machine.sh("! test -e /null && test -c /dev/null -a -e /proc/1 && ! test -e /etc/null").await;
}

#[tokio::test]
async fn a_template_is_built_on_its_dockerfiles_image() {
    let rig = Rig::new();
    let mut image = Image::of([TOOLS.clone()]);
    image.env = vec!["FROM_IMAGE=a".into()];
    let name = rig.registry.push("1", &[&image]);
    let context = public_folder();
    fs::write(context.path().join("file"), "copied\n").unwrap();
    let from = name.trim_start_matches("oci://");
    let dockerfile = format!(
        "FROM {from}\nENV B=${{FROM_IMAGE}}b\nRUN id -u > /who\nCOPY --chown=user file /app/\nCOPY file /srv/"
    );
    let mut recipe = Recipe::from_dockerfile(&dockerfile).unwrap();
    recipe.context = Some(sandplug_sandbox::HostFolder::open(context.path(), 0).unwrap());

    rig.local.templates().unwrap().build("app", &recipe, QUIET).await.unwrap();
    rig.local.remove_image(&name).await.unwrap();

    let machine = rig.start("app").await;
    let look = Command::shell("echo $B; cat /who /app/file; stat -c %U /app /app/file /srv/file");
    let last = if rig.local.supports(SEPARATE_USERS) { "root" } else { "user" };
    let seen = machine.run(look.timeout(Duration::from_mins(1))).await.stdout;
    assert_eq!(String::from_utf8_lossy(&seen), format!("ab\n0\ncopied\nuser\nuser\n{last}\n"));
}
