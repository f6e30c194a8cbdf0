//! Previews a request by running its whole traversal in a throwaway copy of the state.

mod comparison;
mod entry;
mod host;

use std::borrow::Cow;

pub use entry::{Effect, Preview, PreviewEntry};

use crate::Error;
use crate::stack::converge::RequestKind;
use crate::stack::converge::traversal::Traversal;
use crate::stack::{StackId, StackPatch, StackSpec, upgrade};
use crate::store::View;

/// # Previews: stacks
impl View {
    /// What [`update_stack`](crate::Transaction::update_stack) would do, without doing it.
    ///
    /// # Errors
    ///
    /// The same errors as `update_stack`.
    pub fn preview_update(&self, stack: &StackId, spec: &StackSpec) -> Result<Preview, Error> {
        preview(self, stack, RequestKind::Update(Cow::Borrowed(spec)))
    }

    /// What [`patch_stack`](crate::Transaction::patch_stack) would do.
    ///
    /// # Errors
    ///
    /// The same errors as `patch_stack`.
    pub fn preview_patch(&self, stack: &StackId, patch: &StackPatch) -> Result<Preview, Error> {
        preview(self, stack, RequestKind::Patch(Cow::Borrowed(patch)))
    }

    /// What [`roll_back_stack`](crate::Transaction::roll_back_stack) would do.
    ///
    /// # Errors
    ///
    /// The same errors as `roll_back_stack`.
    pub fn preview_rollback(&self, stack: &StackId) -> Result<Preview, Error> {
        preview(self, stack, RequestKind::RollBack)
    }

    /// What [`retry_stack`](crate::Transaction::retry_stack) would do.
    ///
    /// # Errors
    ///
    /// The same errors as `retry_stack`.
    pub fn preview_retry(&self, stack: &StackId) -> Result<Preview, Error> {
        preview(self, stack, RequestKind::Retry)
    }

    /// What [`repair_stack`](crate::Transaction::repair_stack) would do.
    ///
    /// # Errors
    ///
    /// The same errors as `repair_stack`.
    pub fn preview_repair(&self, stack: &StackId) -> Result<Preview, Error> {
        preview(self, stack, RequestKind::Repair)
    }

    /// What [`delete_stack`](crate::Transaction::delete_stack) would delete, and what it would
    /// retain.
    ///
    /// # Errors
    ///
    /// The same errors as `delete_stack`.
    pub fn preview_delete(&self, stack: &StackId) -> Result<Preview, Error> {
        match self.root_stack(stack)?.deletion {
            Some(_) => Ok(Preview(Vec::new())),
            None => preview(self, stack, RequestKind::Delete(None)),
        }
    }
}

fn preview(view: &View, stack: &StackId, kind: RequestKind<'_>) -> Result<Preview, Error> {
    let before = upgrade::current(view)?;
    before.scratch_transaction(|tx| {
        let mut traversal = Traversal::load(tx, stack, kind.verb())?;
        traversal.preview = Some(Box::default());
        traversal.accept(kind)?;
        let observed = host::run_to_end(&mut traversal)?;
        let comparison = comparison::Comparison {
            before,
            after: traversal.tx,
            request: &traversal.request,
            preview: &traversal.preview.unwrap_or_default(),
            observed: &observed,
        };
        Ok(Preview(comparison.entries()))
    })
}
