//! Handing actions to the host, and taking its answers.

pub(super) mod answer;
mod claim;
mod report;
mod retry;
