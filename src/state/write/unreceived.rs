//! Releasing the claims of a transaction whose caller has given up on its result.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use crate::state::handle::Shared;
use crate::store::{Claimed, Store};

/// Releases the claims that callers never received.
///
/// A future may be dropped anywhere, so releasing its claims must not block. If another transaction
/// is open, this type acts as a waker: the writer's lock wakes it on release, and that
/// transaction's thread then releases the claims.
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
            (state.store.unreceived).drain_with(|| release_unreceived(&state.store, &waker));
        }
    }
}

/// Releases all unreceived claims in one commit. If the writer's lock is held, it registers `waker`
/// to be woken when the lock is free.
fn release_unreceived(store: &Store, waker: &Waker) {
    let Some(mut tx) = store.begin_out_of_turn(waker) else {
        return;
    };
    for claimed in store.unreceived.take() {
        // If `on_change` refuses one caller's release, the other callers' claims are still
        // released.
        let _nobody_hears_of_it = tx.run_isolated(|tx| {
            claimed.release(tx);
            Ok(())
        });
    }
    if tx.react().is_ok() {
        let _nobody_waits_for_it = tx.stage();
    }
}
