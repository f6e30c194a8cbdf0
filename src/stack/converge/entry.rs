//! The one way in for every operation that writes to a stack.

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::{StackId, upgrade};
use crate::store::Transaction;

/// Has `work` change a stack, and then runs whatever can run. It does all of that or nothing. `verb`
/// names the operation, to refuse it if the stack is deleted.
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
