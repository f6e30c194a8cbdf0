//! What machines are for.

use crate::text::worded_enum;

worded_enum! {
    /// What a machine is for.
    #[non_exhaustive]
    Job, "job" {
        /// Units can be assigned to it.
        HostUnits = "host-units",
        /// It is a controller. The last one that is Alive cannot be destroyed.
        ManageModel = "manage-model",
    }
}
