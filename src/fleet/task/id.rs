//! The ids of tasks.

use crate::work::{Unique, unique_id};

unique_id! {
    /// Identifies one [`Task`](super::Task).
    TaskId, "task id", "orchstate.tasks"
}

impl TaskId {
    pub(in crate::fleet) const LEAST: Self = Self(Unique(0, None));
}
