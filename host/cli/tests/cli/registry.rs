//! Debian's `docker-registry`, on loopback and with a password.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command},
};

use sandplug_test_guests::machine_has;

use crate::user::User;

/// `me:sesame`, as the registry stores it and as Docker does.
const HTPASSWD: &str = "me:$2b$04$6cS82IVsNPIGeTeb2ZX5uuI7B2C0BZOXkJurTeJVTwGJU0kHHKQsC";
const LOGIN: &str = "bWU6c2VzYW1l";

pub(crate) struct Registry {
    process: Child,
    address: String,
}

impl Registry {
    /// The user is logged in to it.
    pub(crate) fn start(user: &mut User) -> Option<Self> {
        machine_has("command -v docker-registry").then_some(())?;
        user.write("htpasswd", HTPASSWD);
        let config = "version: 0.1\nlog: {accesslog: {disabled: true}}\nhttp: {addr: '127.0.0.1:0'}\n\
                      storage: {filesystem: {rootdirectory: store}}\n\
                      auth: {htpasswd: {realm: test, path: htpasswd}}";
        user.write("registry.yml", config);
        let mut process =
            user.start(Command::new("docker-registry").args(["serve", "registry.yml"]));
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| {
            Some(line.split_once("listening on ")?.1.split('"').next()?.to_owned())
        });
        std::thread::spawn(|| log.count());
        let registry = Self { process, address: address.unwrap() };

        user.write(
            "config.json",
            format!(r#"{{"auths": {{"{}": {{"auth": "{LOGIN}"}}}}}}"#, registry.address),
        );
        user.env.insert("DOCKER_CONFIG".into(), ".".into());
        Some(registry)
    }

    pub(crate) fn name(&self, name: &str) -> String {
        format!("oci://{}/team/{name}", self.address)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}
