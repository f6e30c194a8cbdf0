//! Relations: their records, who takes part in them, and the settings that they carry.

mod addresses;
mod endpoint;
mod gate;
mod id;
mod matching;
mod membership;
mod news;
mod publishing;
mod record;
mod scope;
mod settings;

pub use endpoint::{Endpoint, Role, Scope};
pub use id::RelationId;
pub use record::Relation;
pub use settings::Settings;

#[cfg(feature = "yaml")]
pub(super) use matching::Party;
pub(super) use membership::{MemberState, Membership, Pending};
pub(super) use news::counterpart::{Counterpart, CounterpartState};
pub(super) use news::cursor::CursorRange;
pub(super) use news::presence::Presence;
pub(super) use news::sequence::{Sequence, UnitEvent};
pub(super) use record::MemberScope;
pub(super) use settings::{Owner, Setting, StoredSettings, Writes};
