//! The judge of stacks. The judge knows the requests that it was told about and the actions that
//! the host has carried out. It checks a stack's public listings and later actions against that
//! knowledge.
//!
//! Where the rules leave the engine a choice, the judge tracks both what the engine must do and
//! what it may do. Only behaviour outside those bounds is a finding.

mod actions;
mod chains;
mod deletes;
mod model;
mod preview;
mod progress;
mod requests;
mod rolling;
mod soundness;
mod state;

pub use model::Object;
pub(super) use model::{Answer, is_keyed, object_of};
pub use preview::PreviewCheck;
pub(super) use progress::check_converged;
pub use requests::Request;
pub(super) use state::Judge;
