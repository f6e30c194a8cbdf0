//! Relations: their records, who takes part in them, and the settings that they carry.

mod addresses;
mod cursor;
mod gate;
mod id;
mod matching;
mod membership;
mod presence;
mod publishing;
mod record;
mod scope;
mod search;
mod settings;

pub use id::RelationId;
pub use record::Relation;
pub use settings::Settings;

pub(super) use cursor::CursorRange;
#[cfg(feature = "yaml")]
pub(super) use matching::Party;
pub(super) use membership::{MemberState, Membership, Pending};
pub(super) use presence::{Presence, Sequence, UnitEvent};
pub(super) use record::MemberScope;
pub(super) use settings::{Owner, Setting, StoredSettings, Writes};
