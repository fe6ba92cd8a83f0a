//! What is particular to E2B's builds: hashes, uploads, logins, tags and the catalogue.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use sandplug_e2b_tests::Rig;
use sandplug_sandbox::{
    AccountRequest::{
        AssignTags, CountTags, DeleteTemplate, GetBuild, GetBuildLog, GetTemplate,
        GetTemplateHistory, ListBuilds, ListDefaultTemplates, ListTagAssignments, ListTagGroups,
        ListTags, ListTemplates, PublishTemplate, RemoveTags, TagExists, TemplateExists,
    },
    HostFolder, Provider, Result, SandboxSpec,
    templates::{Base, Login, Recipe, Step},
};
use sandplug_test_guests::PYTHON;
use serde_json::json;
use tempfile::TempDir;

use crate::certification::E2B;

fn copying(context: &Path, source: &str) -> Recipe {
    let mut recipe = Recipe::from_template("base").copy(source, "/app/");
    recipe.context = Some(HostFolder::open(context, 0).unwrap());
    recipe
}

async fn hash(context: &Path, source: &str) -> String {
    let recipe = copying(context, source);
    let Step::Copy(copy) = &recipe.steps()[0] else { panic!("not a copy") };
    sandplug_e2b::files_hash(copy, &recipe.bundles().await.unwrap()[&0]).unwrap()
}

async fn build(rig: &Rig, name: &str, recipe: &Recipe) -> Result<()> {
    rig.e2b.templates()?.build(name, recipe, &|_| ()).await
}

#[tokio::test]
async fn the_file_hash_is_that_of_the_vector() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("a.txt"), "hi").unwrap();
    fs::set_permissions(dir.path().join("a.txt"), fs::Permissions::from_mode(0o644)).unwrap();
    // The SHA-256 of `COPY a.txt /app/a.txt331882hi`.
    assert_eq!(
        hash(dir.path(), "a.txt").await,
        "bf9e707c28fb575beadd5f002324b0c72ad56a3ee5be4ed4a2fff9af4584e27e"
    );
}

#[tokio::test]
async fn the_file_hash_is_the_sdks_with_dotfiles_links_and_ignore_rules() {
    let Some(python) = PYTHON.for_test() else { return };
    let dir = TempDir::new().unwrap();
    let root = dir.path();
    for path in [
        ".env",
        "a.txt",
        "src/.hidden/é",
        "src/a-b",
        "src/a/b",
        "src/x.log",
        "src/keep.log",
        "out/c",
    ] {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), path).unwrap();
    }
    fs::write(root.join(".dockerignore"), "# why\n**/*.log\n!src/keep.log\nout\n").unwrap();
    for (target, link) in [("../a.txt", "src/file"), ("a", "src/folder"), ("none", "src/broken")] {
        symlink(target, root.join(link)).unwrap();
    }
    let (sources, mut ours) = ([".", "src", "src/", "*.txt", "src/*", ".env"], String::new());
    for source in sources {
        ours += &(hash(root, source).await + "\n");
    }

    let mut sdk = E2B.python(&python, &Rig::new().standin.env());
    let output = sdk.arg("files_hash.py").arg(root).arg("/app/").args(sources).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), ours, "{output:?}");
}

#[tokio::test]
async fn files_are_uploaded_only_when_they_have_changed() {
    let (rig, dir) = (Rig::new(), TempDir::new().unwrap());
    for (text, uploads) in [("a", 1), ("a", 0), ("b", 1)] {
        fs::write(dir.path().join("f"), text).unwrap();
        build(&rig, "t", &copying(dir.path(), "f")).await.unwrap();
        let sent = rig.standin.take_requests();
        assert_eq!(sent.iter().filter(|it| it.method == "PUT").count(), uploads);
    }
}

#[tokio::test]
async fn a_private_image_needs_its_login_which_no_failure_shows() {
    let (rig, mut recipe) = (Rig::new(), Recipe::from_image("any"));
    for (password, is_right) in [("hunter2", false), ("sesame", true)] {
        let login = Login::new("me", password);
        recipe.base = Base::Image("private.invalid/app".into(), Some(login));
        let outcome = build(&rig, "t", &recipe).await;
        assert_eq!(outcome.is_ok(), is_right);
        assert!(!format!("{outcome:?} {recipe:?}").contains(password));
    }
}

#[tokio::test]
async fn the_catalogue_shows_publishes_and_deletes_a_template() {
    let (rig, name) = (Rig::new(), || "t".to_owned());
    let ask = async |request| rig.e2b.account(&request).await.unwrap();
    build(&rig, "t", &Recipe::from_template("base").run("echo $((6 * 7))nd")).await.unwrap();

    let id = ask(GetTemplate { name: name() }).await["templateID"].clone();
    assert_eq!(ask(ListTemplates).await[0]["templateID"], id);
    assert!(!ask(ListDefaultTemplates).await.to_string().contains(id.as_str().unwrap()));
    let built = ask(ListBuilds { name: name() }).await[0]["buildID"].clone();
    assert_eq!(ask(GetTemplateHistory { name: name() }).await["builds"][0]["buildID"], built);
    let [template_id, build_id] = [id, built].map(|it| it.as_str().unwrap().to_owned());
    let status =
        GetBuild { template_id: template_id.clone(), build_id: build_id.clone(), offset: 0 };
    assert_eq!(ask(status).await["status"], "ready");
    assert!(ask(GetBuildLog { template_id, build_id }).await.to_string().contains("42nd"));
    ask(PublishTemplate { name: name(), is_public: true }).await;
    assert_eq!(ask(GetTemplate { name: name() }).await["public"], true);

    assert_eq!(ask(TemplateExists { name: name() }).await, true);
    ask(DeleteTemplate { name: name() }).await;
    assert_eq!(ask(TemplateExists { name: name() }).await, false);
}

#[tokio::test]
async fn a_tag_names_a_build_until_it_is_removed() {
    let (rig, name, tag) = (Rig::new(), || "t".to_owned(), || "stable".to_owned());
    let ask = async |request| rig.e2b.account(&request).await.unwrap();
    build(&rig, "t", &Recipe::from_template("base")).await.unwrap();
    let mut spec = SandboxSpec::default();
    spec.template = "t:stable".into();

    ask(AssignTags { target: name(), tags: vec![tag()] }).await;
    rig.e2b.create(&spec).await.unwrap();
    assert_eq!(ask(CountTags { name: name() }).await, json!({ "total": 2 }));
    for request in [ListTags { name: name() }, ListTagGroups { name: name(), cursor: None }] {
        assert!(ask(request).await.to_string().contains("stable"));
    }
    let history = ask(ListTagAssignments { name: name(), tag: tag(), cursor: None }).await;
    assert_eq!(history["data"].as_array().unwrap().len(), 1);

    ask(RemoveTags { name: name(), tags: vec![tag()] }).await;
    assert_eq!(ask(TagExists { name: name(), tag: tag() }).await, false);
    assert_eq!(rig.e2b.create(&spec).await.err().unwrap().code(), "template.not-found");
}
