//! What goes with a create beside the usual, the rest of envd, and the MCP gateway.

use sandplug_e2b::E2b;
use sandplug_e2b_tests::{Rig, assert_fails};
use sandplug_sandbox::{
    Command, Egress, FailureKind, HeaderRule, Network, Processes, Proxy, ProxyLogin, Sandbox,
    SandboxSpec, Service,
};
use sandplug_standin::e2b::StandIn;
use serde_json::{Value, json};

fn last_body(rig: &Rig, method: &str) -> Value {
    let request = rig.standin.requests().into_iter().rfind(|it| it.method == method).unwrap();
    serde_json::from_slice(&request.body).unwrap()
}

#[tokio::test]
async fn header_rules_identities_and_a_proxy_are_sent_and_outlast_new_rules() {
    let (rig, mut spec) = (Rig::new(), SandboxSpec::default());
    spec.outbound.headers.push(HeaderRule::new("a.invalid", "X-Key", "${e2b.secrets.key}"));
    spec.outbound.identities.insert("aws".into(), "sts.invalid".into());
    spec.outbound.proxy = Some(Proxy::new("socks5://p.invalid:1080", None));
    let sandbox = rig.e2b.create_sandbox(&spec).await.unwrap();

    let (sent, headers) = (last_body(&rig, "POST"), json!({ "X-Key": "${e2b.secrets.key}" }));
    assert_eq!(
        sent["network"]["rules"],
        json!({ "a.invalid": [{ "transform": { "headers": headers } }] })
    );
    assert_eq!(sent["network"]["egressProxy"], json!({ "address": "p.invalid:1080" }));
    assert_eq!(
        sent["iam"]["tokens"]["aws"],
        json!({ "audience": "sts.invalid", "tokenType": "JWT-SVID" })
    );

    sandbox.set_rules(&Network::parse(&["a.invalid"], &[]).unwrap()).await.unwrap();
    for kept in ["rules", "egressProxy"] {
        assert_eq!(last_body(&rig, "PUT")[kept], sent["network"][kept]);
    }
    spec.outbound.proxy =
        Some(Proxy::new("socks5://p.invalid:1", Some(ProxyLogin::Given("me:a:b".into()))));
    rig.e2b.create_sandbox(&spec).await.unwrap();
    assert_eq!(last_body(&rig, "POST")["network"]["egressProxy"]["password"], "a:b");
}

#[tokio::test]
async fn an_integration_names_itself_in_each_request() {
    let rig = Rig::with(StandIn::builder(), |client| client.integration("crab/1.2"));
    rig.sandbox().await;
    assert!(rig.standin.requests()[0].headers["user-agent"].ends_with(" crab/1.2"));
    assert!(E2b::builder().vars(rig.standin.env()).integration("a\nb").build().is_err());
}

#[tokio::test]
async fn a_vendor_option_cannot_stand_in_for_a_setting() {
    let rig = Rig::new();
    for name in ["network", "Timeout", "metadata", "allow_internet_access"] {
        let mut spec = SandboxSpec::default();
        spec.vendor_options.insert(name.into(), true.into());
        assert_fails(
            rig.e2b.create_sandbox(&spec).await,
            FailureKind::Invalid,
            "sandbox.vendor-options",
        );
    }
    assert!(rig.standin.requests().is_empty());
}

#[tokio::test]
async fn the_agent_tells_of_itself_and_joins_files() {
    let (rig, mut spec) = (Rig::new(), SandboxSpec::default());
    spec.env.insert("A".into(), "b".into());
    let sandbox = rig.e2b.create_sandbox(&spec).await.unwrap();
    let ask = async |service| sandbox.service(&service).await.unwrap();
    let sh = async |script| sandbox.commands().run(&Command::shell(script)).await.unwrap().stdout;
    assert_eq!(ask(Service::ListVariables).await["A"], "b");
    assert!(ask(Service::Measure).await["mem_used"].is_u64());

    sh("echo 1 > a; echo 2 > b").await;
    ask(Service::Concatenate { sources: vec!["b".into(), "a".into()], destination: "c".into() })
        .await;
    assert_eq!(sh("ls; cat c").await, b"c\n2\n1\n");

    let before = sandbox.info().await.unwrap().expires_at;
    ask(Service::Refresh { seconds: 3600 }).await;
    assert!(sandbox.info().await.unwrap().expires_at > before);
}

/// The gateway is E2B's own program. This shows what it is given, and what is made of its answer.
#[tokio::test]
async fn the_mcp_gateway_gets_its_servers_and_a_token_that_is_found_again() {
    const INSTALL: &str = r#"mkdir -p /etc/mcp-gateway /usr/local/bin; cd /usr/local/bin
        echo 'cd /etc/mcp-gateway; echo "$2" > seen; echo $GATEWAY_ACCESS_TOKEN > .token' > mcp-gateway
        sed -i '1i #!/bin/sh' mcp-gateway; chmod +x mcp-gateway"#;
    let (rig, servers) = (Rig::new(), json!({ "github/a/b": { "runCmd": "it's $(c)" } }));
    let sandbox = rig.sandbox().await;
    let sh =
        async |script| sandbox.commands().run(&Command::shell(script).user("root")).await.unwrap();
    assert_fails(sandbox.mcp(None).await, FailureKind::NotFound, "mcp.not-started");
    assert_fails(sandbox.mcp(Some(&servers)).await, FailureKind::Failed, "mcp.failed");
    assert!(sh(INSTALL).await.status.success());

    let way = sandbox.mcp(Some(&servers)).await.unwrap();

    assert!(way.url.ends_with("/mcp"), "{}", way.url);
    assert!(way.headers.iter().any(|(_, port)| port == "50005"));
    assert_eq!(sh("cat /etc/mcp-gateway/seen").await.stdout, format!("{servers}\n").as_bytes());
    assert_eq!(sandbox.mcp(None).await.unwrap().headers, way.headers);
    assert!(way.headers.last().unwrap().1.starts_with("Bearer "));
}
