//! Signed URLs.

use std::time::Duration;

use reqwest::multipart::{Form, Part};
use sandplug_sandbox::{FailureKind::Invalid, PortUrl};

use super::ports::{PORT, assert_echoes, post, serve};
use crate::{
    machine::{assert_fails, assert_minutes_away, eventually, noise, path, web},
    trial::Trial,
};

const LIFETIME: Duration = Duration::from_mins(10);

async fn get(url: &str) -> Option<Vec<u8>> {
    let response = web().get(url).send().await.unwrap().error_for_status().ok()?;
    Some(response.bytes().await.unwrap().into())
}

async fn upload(url: &str, content: Vec<u8>) -> bool {
    let form = Form::new().part("file", Part::bytes(content).file_name("any"));
    web().post(url).multipart(form).send().await.unwrap().status().is_success()
}

pub(crate) async fn a_url_opens_one_file_one_way(trial: &Trial) {
    let machine = trial.machine().await;
    let (sharing, file) = (machine.sharing().unwrap(), path("shared &é#"));
    machine.fs().write(&path("secret &é#"), "secret".into()).await.unwrap();
    let up = sharing.upload_url(&file, LIFETIME).await.unwrap();
    let down = sharing.download_url(&file, LIFETIME).await.unwrap();
    assert_minutes_away(down.expires_at, 10);

    assert!(upload(&up.url, noise(1000)).await);
    assert!(!upload(&down.url, Vec::new()).await);
    assert_eq!(get(&down.url).await, Some(noise(1000)));
    assert_eq!(get(&up.url).await, None);
    assert_eq!(get(&down.url.replace("shared", "secret")).await, None);
}

pub(crate) async fn a_url_expires_and_a_lifetime_has_bounds(trial: &Trial) {
    let machine = trial.machine().await;
    let (sharing, file) = (machine.sharing().unwrap(), path("f"));
    machine.fs().write(&file, "text".into()).await.unwrap();

    let brief = sharing.download_url(&file, Duration::from_secs(1)).await.unwrap();
    eventually("it expires", async || get(&brief.url).await.is_none()).await;
    for lifetime in [Duration::ZERO, Duration::MAX] {
        assert_fails(sharing.download_url(&file, lifetime).await, Invalid, "sharing.lifetime");
    }
}

pub(crate) async fn a_private_port_answers_at_a_signed_url(trial: &Trial) {
    let machine = trial.machine().await;
    serve(&machine, PORT).await;
    let signed = machine.sharing().unwrap().port_url(PORT, LIFETIME).await.unwrap();
    assert_minutes_away(signed.expires_at, 10);
    assert_echoes(&PortUrl::new(signed.url, Vec::new()), b"browser").await;
}

pub(crate) async fn revoking_retires_the_urls_so_far(trial: &Trial) {
    let machine = trial.machine().await;
    let (sharing, file) = (machine.sharing().unwrap(), path("f"));
    machine.fs().write(&file, "text".into()).await.unwrap();
    serve(&machine, PORT).await;
    let old = sharing.download_url(&file, LIFETIME).await.unwrap();
    let port = PortUrl::new(sharing.port_url(PORT, LIFETIME).await.unwrap().url, Vec::new());

    sharing.revoke_urls().await.unwrap();

    eventually("the file's is refused", async || get(&old.url).await.is_none()).await;
    eventually("the port's is refused", async || post(&port, b"late").await.0 >= 400).await;
    let new = sharing.download_url(&file, LIFETIME).await.unwrap();
    assert_eq!(get(&new.url).await.unwrap(), b"text");
}
