//! The kit for property tests, the check of the invariants, and forks. Each check is shown a fault.

#[path = "../support/frames.rs"]
mod frames;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/tables.rs"]
mod tables;

mod clouds;
mod forks;
mod invariants;
mod journals;
mod judge;
mod mirrors;
mod strategies;

use orchstate::testing::{Finding, FindingKind};

#[track_caller]
fn found<T: std::fmt::Debug>(result: Result<T, Finding>) -> FindingKind {
    result.unwrap_err().kind
}
