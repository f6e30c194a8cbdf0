//! The ids of relations.

use crate::text::counted_id;

counted_id! {
    /// A relation's number. Adding the same relation again gives another.
    pub RelationId, "relation id", "relations"
}
