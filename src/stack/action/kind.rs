//! The kinds of action.

use crate::stack::Operation;
use crate::text::worded_enum;

worded_enum! {
    /// What an [`Action`](crate::Action) asks for. Every kind can also be answered with
    /// [`Outcome::failed`](crate::Outcome::failed).
    ActionKind, "action kind" {
        /// Make the object, and report [`created`](crate::Outcome::created).
        Create = "create",
        /// Change the object and report [`updated`](crate::Outcome::updated), or leave it untouched
        /// and report [`needs_replacement`](crate::Outcome::needs_replacement) or
        /// [`delete_first`](crate::Outcome::delete_first).
        Update = "update",
        /// Remove the object, and report [`deleted`](crate::Outcome::deleted), also if it was gone.
        Delete = "delete",
        /// Look the object up, change nothing, and report [`checked`](crate::Outcome::checked) with
        /// its attributes, or [`missing`](crate::Outcome::missing). A check is issued during a
        /// [drift check](crate::Transaction::check_stack), and when the template reads an attribute
        /// that is not known.
        Check = "check",
    }
}

impl ActionKind {
    pub(crate) fn operation(self) -> Operation {
        match self {
            Self::Create => Operation::Create,
            Self::Update => Operation::Update,
            Self::Delete => Operation::Delete,
            Self::Check => Operation::Check,
        }
    }
}
