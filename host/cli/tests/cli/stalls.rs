//! A service that stops answering. The clients give a request a minute, and nothing here waits for that.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use sandplug_standin::{Fault, Rule, daytona, e2b};
use serde_json::json;

use crate::user::{Conversation, Ended, User, eventually, send};

const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);

/// Runs a test on each platform, with a toolbox that has its sandbox and a way to freeze the service.
fn on_each(call_time: &str, test: impl Fn(&User, Conversation, &dyn Fn()) -> Ended + Sync) {
    let run = |provider,
               env: BTreeMap<_, _>,
               inject: &dyn Fn(Rule, Fault),
               ids: &dyn Fn() -> Vec<String>| {
        let mut user = User::new();
        user.env = env;
        let policy = std::fs::read_to_string(user.path("toolbox.toml")).unwrap();
        user.write("toolbox.toml", policy.replace(r#""10m""#, call_time));
        let (conversation, began) = (user.start_toolbox(&["--provider", provider]), Instant::now());
        let id = ids().remove(0);
        let freeze = || {
            for method in ["GET", "POST", "DELETE"] {
                inject(Rule::on(method, "/").always(), Fault::Freeze);
            }
        };

        let ended = test(&user, conversation, &freeze);

        assert!(began.elapsed() < REQUEST_TIMEOUT, "{provider}: {ended:?}");
        let stderr = ended.stderr();
        assert!(
            stderr.contains(&format!("sandbox {id}")) && stderr.contains("sandbox gc"),
            "{stderr}"
        );
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let it = e2b::StandIn::start().unwrap();
            run("e2b", it.env(), &|rule, fault| it.inject(rule, fault), &|| it.sandbox_ids());
        });
        let it = daytona::StandIn::start().unwrap();
        run("daytona", it.env(), &|rule, fault| it.inject(rule, fault), &|| it.sandbox_ids());
    });
}

#[test]
fn a_commands_timeout_and_the_calls_end_it_and_what_is_left_is_named() {
    on_each("'10s'", |_, mut conversation, freeze| {
        freeze();
        let timed = conversation.call("exec", &json!({ "command": "true", "timeout_ms": 500 }));
        assert_eq!(timed["error"]["code"], "process.stalled", "{timed}");
        assert_eq!(conversation.exec("true")["error"]["code"], "limit.call-time");
        Ended::of(conversation.child)
    });
}

#[test]
fn ctrl_c_ends_it_in_the_middle_of_a_command() {
    on_each("'10m'", |user, mut conversation, freeze| {
        conversation.send("exec", &json!({ "command": user.sleeper() }));
        eventually(|| user.sleeper_runs());
        freeze();
        send(Signal::INT, &conversation.child);
        let ended = Ended::of(conversation.child);
        assert_eq!(ended.0.status.code(), Some(130));
        ended
    });
}
