//! Which of a sandbox's processes came from which.

use std::{collections::BTreeSet, io};

use super::Agent;

/// The living processes at one moment.
pub(crate) struct ProcessTable(Vec<Row>);

struct Row {
    pid: u32,
    parent: u32,
    session: u32,
}

impl ProcessTable {
    pub(crate) async fn read(agent: &Agent) -> io::Result<Self> {
        let reply = agent.call(&["processes"]).await?;
        let numbers: Vec<u32> = reply.fields.iter().flat_map(|field| field.parse()).collect();
        let rows = numbers.as_chunks().0.iter();
        Ok(Self(rows.map(|&[pid, parent, session]| Row { pid, parent, session }).collect()))
    }

    /// The members of the session that `leader` began, and their descendants.
    pub(crate) fn family(&self, leader: u32) -> BTreeSet<u32> {
        let members = self.0.iter().filter(|row| row.session == leader);
        self.with_descendants(members.map(|row| row.pid).collect())
    }

    pub(crate) fn with_descendants(&self, mut pids: BTreeSet<u32>) -> BTreeSet<u32> {
        let mut unvisited: Vec<_> = pids.iter().copied().collect();
        while let Some(parent) = unvisited.pop() {
            let children = self.0.iter().filter(|row| row.parent == parent).map(|row| row.pid);
            unvisited.extend(children.filter(|child| pids.insert(*child)));
        }
        pids
    }
}
