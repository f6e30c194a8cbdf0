//! What the kit's checks find.

use crate::text::worded_enum;

/// Harm that a check has found, such as a lost object or a leaked secret. `?` converts a finding
/// into proptest's error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}: {detail}")]
#[non_exhaustive]
pub struct Finding {
    /// What kind of harm it is.
    pub kind: FindingKind,
    /// What happened, and to what.
    pub detail: String,
}

worded_enum! {
    /// The kinds of [`Finding`].
    #[non_exhaustive]
    FindingKind, "kind of finding" {
        /// An object or an instance was deleted while it was wanted.
        LiveDeleted = "deleted while live",
        /// An object or an instance exists that no record or machine accounts for.
        Leak = "leaked",
        /// The cloud differs from what the state says.
        Unconverged = "not converged",
        /// Work is left undone when the host has nothing more to do.
        Stuck = "stuck",
        /// A commit that had been shown to readers did not survive a crash.
        Lost = "lost",
        /// A secret is in text that anybody may see.
        Secret = "secret shown",
        /// A watcher's events do not add up to the state.
        Diverged = "watcher diverged",
        /// An object is created that the template does not need.
        Needless = "made needlessly",
        /// A rolling update takes more out of service than its policy allows.
        Disrupted = "service disrupted",
        /// A member of a chain is created or updated before the members ahead of it are complete.
        OutOfOrder = "out of order",
        /// A request did not do what its preview said.
        Mispreviewed = "preview wrong",
    }
}

impl FindingKind {
    pub(super) fn found(self, detail: String) -> Finding {
        Finding { kind: self, detail }
    }

    pub(super) fn unless(
        self,
        holds: bool,
        detail: impl FnOnce() -> String,
    ) -> Result<(), Finding> {
        holds.then_some(()).ok_or_else(|| self.found(detail()))
    }
}
