//! Searching, and the labels that a search goes by.

use sandplug_sandbox::{FailureKind::Invalid, Query, SandboxInfo, SandboxState};

use crate::{
    machine::{assert_fails, eventually},
    trial::Trial,
};

/// Follows the pages of this run's sandboxes to the last.
async fn search(trial: &Trial, limit: u32, state: Option<SandboxState>) -> Vec<SandboxInfo> {
    let mut query = Query::default();
    (query.labels, query.limit, query.state) = (trial.labels.clone(), limit, state);
    let mut found = Vec::new();
    loop {
        let page = trial.provider.search(&query).await.unwrap();
        assert!(page.sandboxes.len() <= limit as usize, "{page:?}");
        found.extend(page.sandboxes);
        query.cursor = page.next;
        if query.cursor.is_none() {
            return found;
        }
    }
}

pub(crate) async fn pages_hold_every_match_once_and_oldest_first(trial: &Trial) {
    trial.machine_with(|spec| spec.labels.clear()).await;
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.push(trial.machine().await.id().to_owned());
    }
    ids.sort();
    // A provider's index may lag.
    eventually("all are found", async || search(trial, 100, None).await.len() >= 3).await;

    for limit in [1, 2, 3, 100] {
        let mut found = search(trial, limit, None).await;
        assert!(found.is_sorted_by_key(|info| info.created_at), "{found:?}");
        found.sort_by(|a, b| a.id.cmp(&b.id));
        assert!(found.iter().map(|info| &info.id).eq(&ids), "{found:?}");
    }
    for limit in [0, 101] {
        let mut query = Query::default();
        query.limit = limit;
        assert_fails(trial.provider.search(&query).await, Invalid, "search.limit");
    }
}

pub(crate) async fn a_search_tells_states_apart(trial: &Trial) {
    let mut expected = Vec::new();
    for state in [SandboxState::Running, SandboxState::Paused, SandboxState::Stopped] {
        let machine = trial.machine().await;
        machine.rest_as(&state).await;
        expected.push((machine.id().to_owned(), state));
    }
    for (id, state) in expected {
        eventually(&format!("one is found as {state:?}"), async || {
            let found = search(trial, 1, Some(state.clone())).await;
            found.iter().map(|info| (&info.id, &info.state)).eq([(&id, &state)])
        })
        .await;
    }
}

pub(crate) async fn labels_are_replaced_as_a_whole(trial: &Trial) {
    let machine = trial.machine_with(|spec| _ = spec.labels.insert("old".into(), "1".into())).await;
    let labels = trial.spec().label("new", "a b&é").labels;
    machine.set_labels(&labels).await.unwrap();
    let nameless = trial.spec().label("", "x").labels;
    assert_fails(machine.set_labels(&nameless).await, Invalid, "sandbox.labels");

    assert_eq!(trial.reopen(&machine).await.info().await.unwrap().labels, labels);
    eventually("only the new label finds it", async || {
        trial.listed(&[("new", "a b&é")]).await == [machine.id()]
            && trial.listed(&[("old", "1")]).await.is_empty()
    })
    .await;
}
