//! The claims that no caller has received, until a transaction releases them.

use std::mem;

use super::Confirmation;
use crate::store::{Release, RunId, Transaction};
use crate::sync::{Mutex, contain_panic};

/// What one staged commit has claimed.
pub(crate) struct Claimed {
    pub(crate) commit: Confirmation,
    pub(crate) run: Option<RunId>,
    pub(crate) releases: Vec<Release>,
}

impl Claimed {
    /// Releases the claims, unless their commit has failed or an image has been loaded since. In both cases
    /// the same ids may have been given to another worker.
    pub(crate) fn release(self, tx: &mut Transaction<'_>) {
        let has_failed = matches!(self.commit.outcome(), Some(Err(_)));
        if !has_failed && self.run == tx.run() {
            (self.releases.into_iter().rev()).for_each(|release| release(tx));
        }
    }
}

/// The claims of one state that wait to be released. One thread at a time works them off.
#[derive(Default)]
pub(crate) struct Backlog(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    claimed: Vec<Claimed>,
    /// The calls of `work_off` that are not answered yet. It is zero unless one of them is running.
    requests: usize,
}

impl Backlog {
    /// Tells whether the backlog was empty. If it was not, an earlier caller sees to it.
    pub(crate) fn push(&self, claimed: Claimed) -> bool {
        let mut waiting = self.0.lock();
        waiting.claimed.push(claimed);
        waiting.claimed.len() == 1
    }

    pub(crate) fn take(&self) -> Vec<Claimed> {
        mem::take(&mut self.0.lock().claimed)
    }

    /// Calls `attempt`, or has the call that is already running repeat its own. The end of an attempt's
    /// transaction can ask for the next attempt, so nested calls would overflow the stack.
    pub(crate) fn work_off(&self, attempt: impl Fn()) {
        let mut waiting = self.0.lock();
        waiting.requests += 1;
        if waiting.requests > 1 {
            return;
        }
        while waiting.requests > 0 && !waiting.claimed.is_empty() {
            let answered = waiting.requests;
            drop(waiting);
            contain_panic(&attempt);
            waiting = self.0.lock();
            waiting.requests -= answered;
        }
        waiting.requests = 0;
    }
}
