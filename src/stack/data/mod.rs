//! JSON values as stacks keep them: cheap to clone, with their large parts shared.

mod encoding;
mod holder;
mod order;
mod path;
mod search;
mod size;
mod table;
mod tree;

pub(crate) use encoding::json_number;
pub(crate) use holder::{Holder, holder};
pub(crate) use path::PathRules;
pub(crate) use search::{Found, IdSearch, is_small_number};
pub(crate) use size::{MAP_BYTES, MAX_DEPTH, TEXT_BYTES};
pub(crate) use table::{RefCountAudit, erase, packing, register, release, write};
pub(crate) use tree::{Data, DataMap, LargeId};
