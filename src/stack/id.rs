//! The ids of stacks, records, actions and templates. Each comes from a counter of its own.

use crate::text::counted_id;

counted_id! {
    /// Identifies a stack. Unlike its name, it is never used again.
    pub StackId, "stack id", "stacks"
}

counted_id! {
    /// Identifies one [`Resource`](crate::Resource) record, and so at most one object. A
    /// replacement has the same name, but a later id.
    pub ResourceId, "resource id", "resources"
}

counted_id! {
    /// Identifies an [`Action`](crate::Action) for good, so it serves as an idempotency key.
    pub ActionId, "action id", "actions"
}

counted_id! {
    /// Identifies one submission of a template, even of the same one.
    pub(crate) TemplateId, "template id", "templates"
}
