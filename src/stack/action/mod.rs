//! The work that stacks hand to the host, and its outcomes.

mod attempt;
mod build;
mod claim_spec;
mod claimed;
mod kind;
mod outcome;
pub(crate) mod queue;
mod record;

pub use claim_spec::ClaimSpec;
pub use kind::ActionKind;
pub use outcome::Outcome;
pub use record::{Action, Replaced};

pub(crate) use attempt::{ACTIONS, ActionBackoff, Custody, Setback};
pub(crate) use claimed::{held_attempt, in_flight};
pub(crate) use outcome::{ActionResult, Answer, accept_attributes};

use super::data::packing;
use crate::store::Registry;

pub(super) fn register(schema: &mut impl Registry) {
    schema
        .register::<queue::StackTurn>()
        .register::<queue::TypeTurn>()
        .register_packed(packing::<Action>());
}
