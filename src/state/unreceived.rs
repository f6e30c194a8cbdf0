//! Releasing the claims of a transaction whose caller has given up on its result.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use super::Ticket;
use super::handle::Shared;
use crate::Error;
use crate::store::{Claimed, Store};

/// Works off a state's backlog of claims that nobody has received.
///
/// A future may be dropped anywhere, so its claims are released without waiting. If another transaction is
/// open, this is the waker that the writer's lock wakes, and that transaction's thread releases them.
pub(super) struct Unreceived(Weak<Shared>);

impl Unreceived {
    pub(super) fn release(state: Weak<Shared>, claimed: Claimed) {
        if (state.upgrade()).is_some_and(|state| state.store.unreceived.push(claimed)) {
            Arc::new(Self(state)).wake();
        }
    }
}

impl Wake for Unreceived {
    fn wake(self: Arc<Self>) {
        if let Some(state) = self.0.upgrade() {
            let waker = Waker::from(self);
            (state.store.unreceived).work_off(|| release_backlog(&state.store, &waker));
        }
    }
}

/// Releases the whole backlog in one commit, or else has `waker` woken when the writer's lock is free.
fn release_backlog(store: &Store, waker: &Waker) {
    let Some(tx) = store.begin_out_of_turn(waker) else {
        return;
    };
    let _nobody_waits_for_it = Ticket::<(), Error>::run(tx, |tx| {
        for claimed in store.unreceived.take() {
            // If `on_change` refuses one caller's release, the other callers' claims are still released.
            let _nobody_hears_of_it = tx.isolated(|tx| {
                claimed.release(tx);
                Ok(())
            });
        }
        Ok(())
    });
}
