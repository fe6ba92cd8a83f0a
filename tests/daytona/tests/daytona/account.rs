//! A project's secrets and images.

use sandplug_sandbox::{
    AccountRequest as Ask, FailureKind, Provider, Proxy, ProxyLogin, Sandbox, SandboxSpec, Service,
    templates::Recipe,
};
use serde_json::{Value, json};

use crate::rig::{Rig, assert_fails, body_of};

#[tokio::test]
async fn a_secret_is_set_attached_and_deleted_and_never_returned() {
    let (rig, name) = (Rig::new(), || "KEY".to_owned());
    let ask = async |request| rig.daytona.account(&request).await;
    let set = |hosts| Ask::SetSecret { name: name(), secret: "hunter2".into(), hosts };
    assert_fails(ask(set(vec![])).await, FailureKind::Invalid, "secret.hosts");
    for request in
        [set(vec!["a.invalid".into()]), Ask::ListSecrets, Ask::GetSecret { name: name() }]
    {
        let answer = ask(request).await.unwrap().to_string();
        assert!(answer.contains("a.invalid") && !answer.contains("hunter2"), "{answer}");
    }

    let mut spec = SandboxSpec::default();
    spec.outbound.secrets.insert("TOKEN".into(), name());
    let login = Some(ProxyLogin::PlatformSecret(name()));
    spec.outbound.proxy = Some(Proxy::new("http://p.invalid:3128", login));
    let sandbox = rig.daytona.create_sandbox(&spec).await.unwrap();
    let body = body_of(&rig.sent("POST", "/sandboxes")[0]);
    assert_eq!(body["secrets"], json!([{ "name": "KEY", "env": "TOKEN" }]));
    assert_eq!(body["network_policy"]["outbound_proxy"]["credentials_secret"], "KEY");
    let attached = async || sandbox.service(&Service::ListAttachedSecrets).await.unwrap();
    assert_eq!(attached().await["secrets"], json!(["KEY"]));
    sandbox.service(&Service::AttachSecrets { names: vec![] }).await.unwrap();
    assert_eq!(attached().await["secrets"], json!([]));

    ask(Ask::DeleteSecret { name: name() }).await.unwrap();
    assert_eq!(ask(Ask::ListSecrets).await.unwrap(), json!([]));
}

#[tokio::test]
async fn the_catalogue_shows_and_deletes_an_image() {
    let (rig, name) = (Rig::new(), || "t".to_owned());
    let ask = async |request| rig.daytona.account(&request).await.unwrap();
    let templates = rig.daytona.templates().unwrap();
    templates.build("t", &Recipe::from_image("debian:12"), &|_| ()).await.unwrap();

    let image = ask(Ask::GetTemplate { name: name() }).await;
    assert_eq!(image["status"], "ready");
    let id = image["id"].as_str().unwrap();
    assert!(ask(Ask::ListTemplates).await.to_string().contains(id));
    assert!(!ask(Ask::ListDefaultTemplates).await.to_string().contains(id));
    assert_eq!(ask(Ask::ListBuilds { name: name() }).await[0]["status"], "succeeded");
    let again = templates.build("t", &Recipe::from_image("debian:13"), &|_| ()).await;
    assert_fails(again, FailureKind::Conflict, "template.exists");

    // Only Daytona's own SDKs make images with no name.
    let env = rig.standin.env();
    let request = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .post(format!("{}/images", env["DAYTONA_V2_API_URL"]));
    let answer = request
        .bearer_auth(&env["DAYTONA_API_KEY"])
        .json(&body_without_name(&rig))
        .send()
        .await
        .unwrap();
    let id = answer.json::<Value>().await.unwrap()["id"].as_str().unwrap().into();
    assert_eq!(ask(Ask::NameTemplate { id, name: "named".into() }).await["name"], "named");

    ask(Ask::DeleteTemplate { name: name() }).await;
    assert_eq!(ask(Ask::TemplateExists { name: name() }).await, false);
}

fn body_without_name(rig: &Rig) -> Value {
    let mut body = body_of(&rig.sent("POST", "/images")[0]);
    body.as_object_mut().unwrap().remove("name");
    body
}
