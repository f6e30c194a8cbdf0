//! Releasing the claims of a transaction whose caller has given up on its result.

use std::mem;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use super::Ticket;
use super::handle::Shared;
use crate::Error;
use crate::store::{Confirmation, Release};
use crate::sync::{Mutex, contain_panic};

/// What one staged commit has claimed.
///
/// A future may be dropped anywhere, so its claims are released without waiting. If another transaction is
/// open, this is the waker that the writer's lock wakes, and that transaction's thread releases them.
pub(super) struct Unreceived {
    state: Weak<Shared>,
    commit: Confirmation,
    releases: Mutex<Vec<Release>>,
}

impl Unreceived {
    pub(super) fn release(state: Weak<Shared>, commit: Confirmation, releases: Vec<Release>) {
        let releases = Mutex::new(releases);
        let unreceived = Arc::new(Self {
            state,
            commit,
            releases,
        });
        contain_panic(|| unreceived.wake());
    }
}

impl Wake for Unreceived {
    fn wake(self: Arc<Self>) {
        let Some(state) = self.state.upgrade() else {
            return;
        };
        let Some(tx) = state
            .store
            .begin_out_of_turn(&Waker::from(Arc::clone(&self)))
        else {
            return;
        };
        // The ids of a commit that has failed may be given out again.
        let has_failed = self
            .commit
            .outcome()
            .is_some_and(|outcome| outcome.is_err());
        let releases = mem::take(&mut *self.releases.lock());
        let _nobody_waits_for_it = Ticket::<(), Error>::run(tx, |tx| {
            (releases.into_iter().rev().filter(|_| !has_failed)).for_each(|release| release(tx));
            Ok(())
        });
    }
}
