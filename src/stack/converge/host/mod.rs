//! Handing actions to the host, and taking its answers.

pub(crate) mod answer;
pub(crate) mod claim;
pub(crate) mod report;
pub(crate) mod retry;
