//! The entry point of every operation that writes to a stack.

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::{StackId, upgrade};
use crate::store::Transaction;

/// Lets `work` change a stack, and then advances the traversal, all atomically. `verb` names the
/// operation in the error for a deleted stack.
pub(super) fn operate<T>(
    tx: &mut Transaction<'_>,
    stack: &StackId,
    verb: &'static str,
    work: impl FnOnce(&mut Traversal<'_, '_>) -> Result<T, Error>,
) -> Result<T, Error> {
    tx.atomically(|tx| {
        upgrade::ensure(tx)?;
        let mut traversal = Traversal::load(tx, stack, verb)?;
        let result = work(&mut traversal)?;
        traversal.finish().map(|()| result)
    })
}
