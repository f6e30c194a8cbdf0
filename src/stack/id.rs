//! The ids of stacks, records, actions and templates. Each comes from a counter of its own.

use crate::store::View;
use crate::text::counted_id;
use crate::work::{Unique, unique_id};

counted_id! {
    /// Identifies a stack. Unlike its name, it is never used again.
    pub StackId, "stack id", "stacks"
}

unique_id! {
    /// Identifies one [`Resource`](crate::Resource) record, and so at most one object. A
    /// replacement has the same name, but a later id.
    ResourceId, "resource id", "resources"
}

unique_id! {
    /// Identifies an [`Action`](crate::Action) for good, so it serves as an idempotency key.
    ActionId, "action id", "actions"
}

counted_id! {
    /// Identifies one submission of a template, even of the same one.
    pub(crate) TemplateId, "template id", "templates"
}

impl ActionId {
    /// It sorts after every id that has been issued, and no later than the next.
    pub(crate) fn next(view: &View) -> Self {
        Self(Unique(view.issued(Self::COUNTER), None))
    }

    pub(crate) fn was_issued(self, view: &View) -> bool {
        self < Self::next(view)
    }
}
