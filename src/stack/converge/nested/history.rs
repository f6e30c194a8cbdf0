//! Tells from the stored records whether the host or the engine serves a resource.

use crate::stack::template::{History, Kind, path_in};
use crate::stack::{Phase, Resource, StackId};
use crate::store::View;

pub(crate) struct StoredHistory<'a> {
    pub(crate) view: &'a View,
    pub(crate) root: StackId,
    /// The path of the stack's owner, which is empty for the root.
    pub(crate) owner: &'a str,
}

impl History for StoredHistory<'_> {
    /// A resource that the host has served stays with the host, because a takeover would replace
    /// its object.
    fn stays_with_host(&self, name: &str, resource_type: &str) -> bool {
        Resource::named(self.view, self.root, &path_in(self.owner, name)).any(|record| {
            record.notes.kind == Kind::Host
                && record.resolved() == resource_type
                && record.state != Phase::INIT_COMPLETE
        })
    }
}
