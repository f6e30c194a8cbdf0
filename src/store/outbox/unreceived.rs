//! Holds the claims that no caller received, until a transaction releases them.

use std::mem;

use super::Confirmation;
use crate::store::{Release, RunId, Transaction};
use crate::sync::{Mutex, contain_panic};

/// The claims that one staged commit made.
pub(crate) struct Claimed {
    pub(crate) commit: Confirmation,
    pub(crate) run: Option<RunId>,
    pub(crate) releases: Vec<Release>,
}

impl Claimed {
    /// Releases the claims, unless their commit has failed or an image has been loaded since. In
    /// both cases the same ids may have been given to another worker.
    pub(crate) fn release(self, tx: &mut Transaction<'_>) {
        let has_failed = matches!(self.commit.outcome(), Some(Err(_)));
        if !has_failed && self.run == tx.run() {
            (self.releases.into_iter().rev()).for_each(|release| release(tx));
        }
    }
}

/// A state's claims that are waiting to be released. One thread at a time releases them.
#[derive(Default)]
pub(crate) struct UnreceivedClaims(Mutex<PendingClaims>);

#[derive(Default)]
struct PendingClaims {
    claimed: Vec<Claimed>,
    /// How many calls of `drain_with` have not been served yet. Zero unless a call is running.
    requests: usize,
}

impl UnreceivedClaims {
    /// Adds claims, and returns whether the list was empty. If it was not, an earlier caller is
    /// already responsible for draining it.
    pub(crate) fn push(&self, claimed: Claimed) -> bool {
        let mut waiting = self.0.lock();
        waiting.claimed.push(claimed);
        waiting.claimed.len() == 1
    }

    pub(crate) fn take(&self) -> Vec<Claimed> {
        mem::take(&mut self.0.lock().claimed)
    }

    /// Calls `attempt` to drain the list. If a call is already running, that call repeats its own
    /// attempt instead. Ending one attempt's transaction can request the next attempt, so recursing
    /// here could overflow the stack.
    pub(crate) fn drain_with(&self, attempt: impl Fn()) {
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
