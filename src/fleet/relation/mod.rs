//! Relations: their records, who takes part in them, and the settings that they carry.

mod counterpart;
mod id;
mod matching;
mod membership;
mod publishing;
mod record;
mod settings;

pub use id::RelationId;
pub use record::Relation;
pub use settings::Settings;

pub(super) use counterpart::{Counterpart, CounterpartState};
pub(super) use membership::{MemberState, Membership, PendingHook};
pub(super) use record::MemberScope;
pub(super) use settings::{Owner, StoredSettings, Writes};
