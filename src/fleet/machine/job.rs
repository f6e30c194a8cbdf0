//! The jobs of machines.

use crate::text::worded_enum;

worded_enum! {
    /// What a machine is for.
    #[non_exhaustive]
    Job, "job" {
        /// Units can be assigned to the machine.
        HostUnits = "host-units",
        /// The machine is a controller. The last Alive controller cannot be destroyed.
        ManageModel = "manage-model",
    }
}
