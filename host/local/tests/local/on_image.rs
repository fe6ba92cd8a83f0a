//! The conformance suite and the isolation tests again, with an image in the place of `base`.
//!
//! That image has the host's `/usr` as a read-only folder, since the suite needs many programs.

use std::{env, fs, path::Path, sync::Arc};

use sandplug_local::Local;
use sandplug_sandbox::{
    Labels, Provider, Result, Sandbox, SandboxInfo, SandboxSpec, Snapshots, Templates, Volumes,
    async_trait, feature::SEPARATE_USERS,
};
use sandplug_standin::{
    images::{Image, Layer},
    network::named_hosts,
};

use crate::fixture;

const VARIABLE: &str = "SANDPLUG_TEST_IMAGE";
const NAME: &str = "oci://localhost/tests:latest";

/// What stands for `base` in this process.
pub(crate) fn image() -> Option<String> {
    env::var(VARIABLE).ok()
}

pub(crate) fn in_place_of_base(spec: &SandboxSpec) -> SandboxSpec {
    let image = image().filter(|_| spec.template == "base");
    image.into_iter().fold(spec.clone(), SandboxSpec::template)
}

/// The provider for the conformance suite, which knows only `base`.
pub(crate) struct ForSuite(pub(crate) Local);

#[async_trait]
impl Provider for ForSuite {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn supports(&self, feature: &str) -> bool {
        self.0.supports(feature) && (feature != SEPARATE_USERS || image().is_some())
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        self.0.create(&in_place_of_base(spec)).await
    }

    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>> {
        self.0.open(id).await
    }

    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        Provider::list(&self.0, labels).await
    }

    fn snapshots(&self) -> Result<&dyn Snapshots> {
        self.0.snapshots()
    }

    fn volumes(&self) -> Result<&dyn Volumes> {
        self.0.volumes()
    }

    fn templates(&self) -> Result<&dyn Templates> {
        self.0.templates()
    }
}

/// What programs in the host's `/usr` expect around it.
fn skeleton() -> Vec<u8> {
    let wanted = "bin sbin lib lib64 etc/alternatives etc/fonts etc/ld.so.cache etc/matplotlibrc etc/profile etc/ssl/openssl.cnf";
    let present = wanted.split(' ').filter(|name| Path::new("/").join(name).exists());
    let mut tar = std::process::Command::new("tar");
    let tar = tar.args(["-C", "/", "--exclude=*.gz", "-c"]).args(present).output().unwrap().stdout;
    Image::of([Layer::from_tar(tar)]).oci_archive()
}

#[tokio::test]
async fn the_suite_and_the_isolation_tests_pass_on_an_image() {
    // An ordinary user's range of ids is missing in there, so the image must be unpacked there too.
    if !fixture::is_root() && !named_hosts::enter() {
        return;
    }
    let home = fixture::public_folder();
    let archive = home.path().join("image.tar");
    fs::write(&archive, skeleton()).unwrap();
    fixture::local_at(home.path()).import_image(archive, Some(NAME), &|_| ()).await.unwrap();

    let mut tests = fixture::this_binary();
    tests.env(fixture::HOME_VARIABLE, home.path()).env(VARIABLE, NAME);
    // Most of the rest need separate users.
    if !fixture::is_root() {
        // One at a time, since they share the namespace's addresses.
        tests.args(["network::tools::", "--test-threads=1"]);
        return fixture::assert_passes(&mut tests, "a_granted_server ... ok");
    }
    tests.args([
        "caps::",
        "conformance::",
        "isolation::",
        "network::egress::",
        "network::secrets::",
        "network::tools::",
        "seccomp::",
    ]);
    // These are about `base` itself.
    for name in [
        "describes_itself",
        "no_sandbox_fills",
        "neither_user_has_any_privilege",
        "changes_to_the_system",
        "only_programs_show",
    ] {
        tests.args(["--skip", name]);
    }
    fixture::assert_passes(&mut tests, "separate_users_have_separate_rights ... ok");
}
