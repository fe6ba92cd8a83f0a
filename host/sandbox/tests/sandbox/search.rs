use std::time::{Duration, UNIX_EPOCH};

use proptest::{collection::vec, prelude::*};
use sandplug_sandbox::{Query, SandboxInfo, SandboxState};

use crate::seeded;

/// Several may be created in the same instant.
fn sandboxes() -> impl Strategy<Value = Vec<SandboxInfo>> {
    vec((0..12_u64, any::<bool>(), any::<bool>()), 0..30).prop_map(|traits| {
        let describe = |(number, (second, is_paused, is_ours)): (usize, (u64, bool, bool))| {
            let created = UNIX_EPOCH + Duration::from_secs(second);
            let mut info = SandboxInfo::new(format!("id-{number}"), "base", created, created);
            info.state = if is_paused { SandboxState::Paused } else { SandboxState::Running };
            info.labels.insert("ours".into(), is_ours.to_string());
            info
        };
        traits.into_iter().enumerate().map(describe).collect()
    })
}

#[test]
fn a_bad_page_size_or_cursor_is_refused() {
    for limit in [0, 101] {
        let mut query = Query::default();
        query.limit = limit;
        assert_eq!(query.page(Vec::new()).unwrap_err().code(), "search.limit");
    }
    for cursor in ["", "next", "1-id", "éééééééééé-id"] {
        let mut query = Query::default();
        query.cursor = Some(cursor.into());
        assert_eq!(query.page(Vec::new()).unwrap_err().code(), "search.cursor");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn pages_hold_each_match_once_even_if_those_seen_are_destroyed(
        mut all in sandboxes(),
        limit in 1..6_u32,
        by_state: bool,
        destroys: bool,
    ) {
        let mut query = Query::default();
        query.labels.insert("ours".into(), "true".into());
        (query.limit, query.state) = (limit, by_state.then_some(SandboxState::Paused));
        let mut expected: Vec<_> = all
            .iter()
            .filter(|info| info.labels["ours"] == "true")
            .filter(|info| !by_state || info.state == SandboxState::Paused)
            .map(|info| (info.created_at, info.id.clone()))
            .collect();
        expected.sort();

        let mut found = Vec::new();
        loop {
            let page = query.page(all.clone()).unwrap();
            prop_assert_eq!(page.sandboxes.len(), (expected.len() - found.len()).min(limit as usize));
            found.extend(page.sandboxes.into_iter().map(|info| (info.created_at, info.id)));
            prop_assert_eq!(page.next.is_some(), found.len() < expected.len());
            all.retain(|info| !destroys || found.iter().all(|(_, id)| *id != info.id));
            all.reverse();
            query.cursor = page.next;
            if query.cursor.is_none() {
                break;
            }
        }
        prop_assert_eq!(found, expected);
    }
}
