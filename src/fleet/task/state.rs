//! The states that a task goes through.

use crate::text::worded_enum;

worded_enum! {
    /// How far a [`Task`](super::Task) has got.
    #[non_exhaustive]
    TaskState, "task state" {
        /// The task waits for its unit to claim it.
        Pending = "pending",
        /// The task has been claimed, and not reported.
        Running = "running",
        /// The task has succeeded.
        Completed = "completed",
        /// The task has failed, or its agent was lost. It may have done some of its work.
        Failed = "failed",
        /// The task was cancelled, or its unit was removed.
        Cancelled = "cancelled",
    }
}

impl TaskState {
    /// Whether the state is final.
    #[must_use]
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}
