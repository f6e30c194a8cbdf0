//! The judge's model of stacks and objects. The checks beside this folder read and update it.

mod evaluator;
mod expected;
mod health;
mod ledger;
mod listing;
mod object;
mod policy;
mod removals;
mod traversal;

pub(super) use evaluator::Evaluator;
pub(super) use expected::{Evaluation, ExpectedGroup};
pub(super) use health::Health;
pub(crate) use ledger::Answer;
pub(super) use ledger::{Claim, Ledger, ObjectFacts};
pub(super) use listing::{Listed, Listing, Role, is_within};
pub use object::Object;
pub(super) use object::{Ids, Objects};
pub(crate) use object::{is_keyed, object_of};
pub(super) use policy::requested_policy;
pub(super) use removals::Rosters;
pub(super) use traversal::{Direction, Reach, Traversal};
