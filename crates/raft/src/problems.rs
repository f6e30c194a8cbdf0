//! The latest failure of each operation that a node retries in the background.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::ids::{DirectoryId, NodeId};

#[derive(Clone, Default)]
pub(crate) struct Problems(Arc<Mutex<BTreeMap<Subject, String>>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Link(NodeId),
    Transfer(NodeId),
    /// A member has lost entries that it had acknowledged.
    Reversion(NodeId, DirectoryId),
    Image,
    Timer,
    Upgrade,
}

impl Problems {
    /// Records the subject's failure. `None` clears the failure.
    pub(crate) fn record(&self, subject: Subject, failure: Option<String>) {
        let mut problems = self.0.lock();
        match failure {
            Some(failure) => problems.insert(subject, failure),
            None => problems.remove(&subject),
        };
    }

    /// Forgets the problems that no longer matter, and returns a sentence for each remaining
    /// problem.
    pub(crate) fn current(&self, matters: impl Fn(Subject) -> bool) -> Vec<String> {
        let mut problems = self.0.lock();
        problems.retain(|subject, _| matters(*subject));
        (problems.iter())
            .map(|(subject, failure)| format!("{subject} {failure}"))
            .collect()
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Link(id) => write!(f, "cannot reach node {id}"),
            Self::Transfer(id) => write!(f, "cannot send an image to node {id}"),
            Self::Reversion(id, _) => write!(f, "node {id} has lost entries that it acknowledged:"),
            Self::Image => write!(f, "the log cannot be compacted:"),
            Self::Timer => write!(f, "the timer has failed:"),
            Self::Upgrade => write!(f, "the data cannot be migrated yet:"),
        }
    }
}
