//! Running a caller's transaction, and deciding which outcome can safely be reported.

use orchstate::{Revision, StoreError, Transaction};

use super::shared::Shared;
use crate::error::Error;

const REQUEST: &str = "commit a transaction";

/// Distinguishes an error of the host's function from an error of the commit.
enum Failure<E> {
    Work(E),
    Commit(orchstate::Error),
    NotServing,
}

impl<E> From<orchstate::Error> for Failure<E> {
    fn from(error: orchstate::Error) -> Self {
        Self::Commit(error)
    }
}

/// Runs a transaction. The admission is requested first and awaited last, so that its round trip
/// overlaps with the commit's round trip.
pub(crate) async fn run<T, E: From<Error>>(
    shared: &Shared,
    work: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let serving = shared.standing.borrow().serving();
    let tenure = match serving {
        Some(tenure) => tenure,
        None => shared.admit(REQUEST).await?,
    };
    let (_counted, admission) = (shared.writers.enter(), shared.request_admission());
    let mut base = Revision::default();
    let outcome = shared.state.transact_with_async(|tx| {
        // This check runs under the writer's lock, so a later tenure's takeover cannot have begun.
        if shared.standing.borrow().serving() != Some(tenure) {
            return Err(Failure::NotServing);
        }
        base = tx.revision();
        work(tx).map_err(Failure::Work)
    });
    let result = match outcome.await {
        Ok(value) => Ok(value),
        Err(Failure::Work(error)) => Err(error),
        Err(Failure::NotServing) => return Err(shared.refusal(REQUEST).into()),
        // On a node that is upgrading, the state returns `NeedsMigration` before this closure can
        // return `NotServing`.
        Err(Failure::Commit(orchstate::Error::Store(
            StoreError::Lost { .. } | StoreError::NeedsMigration { .. },
        ))) => return Err(shared.refusal(REQUEST).into()),
        Err(Failure::Commit(orchstate::Error::Store(
            StoreError::Unconfirmed { reason, .. } | StoreError::Halted { cause: reason },
        ))) => return Err(shared.unconfirmed(REQUEST, reason).into()),
        Err(Failure::Commit(error)) => Err(Error::State(error).into()),
    };
    // If the transaction committed, the state's revision is now greater than `base`.
    let may_have_committed = result.is_ok() && shared.state.snapshot().revision() > base;
    match admission.await {
        Ok(admitted) if admitted == tenure => result,
        _ if may_have_committed => Err(shared
            .unconfirmed(REQUEST, "the node has stopped leading")
            .into()),
        _ => Err(shared.refusal(REQUEST).into()),
    }
}
