//! Finds the records that use an object.

use std::collections::{BTreeSet, HashMap};

use smol_str::SmolStr;

use crate::stack::ResourceId;
use crate::stack::model::{Resource, Subject, UseId, UseNode};
use crate::stack::template::{Kind, paths_under};
use crate::store::{Row, View};

/// Finds the nearest users of objects. The users of each intermediate node are cached, because many
/// objects may share that node.
pub(crate) struct Users<'a> {
    view: &'a View,
    /// The cached users of each intermediate node, sorted by path.
    above: HashMap<UseId, Vec<&'a Row<Resource>>>,
}

impl<'a> Users<'a> {
    pub(crate) fn new(view: &'a View) -> Self {
        let above = HashMap::new();
        Self { view, above }
    }

    /// The names of a record's users in its own stack. A user in a deeper stack counts as its
    /// owner.
    pub(crate) fn names(&mut self, record: &Resource) -> Vec<SmolStr> {
        let prefix = record.name.strip_suffix(record.name()).unwrap_or_default();
        let mut names = BTreeSet::new();
        self.visit(record, |users| {
            let mut rest = &users[users.partition_point(|user| *user.name < *prefix)..];
            while let Some((first, others)) = rest.split_first()
                && let Some(path) = first.name.strip_prefix(prefix)
            {
                let name = path.split('/').next().unwrap_or_default();
                names.insert(SmolStr::from(name));
                let end = paths_under(&first.name[..prefix.len() + name.len()]).end;
                let is_deeper = |user: &&Row<Resource>| name != path && user.name < end;
                rest = &others[others.partition_point(is_deeper)..];
            }
        });
        names.remove(record.name());
        names.into_iter().collect()
    }

    /// Finds a user of a record's object for which `picks` returns true.
    pub(crate) fn find(
        &mut self,
        record: &Resource,
        picks: impl Fn(&Resource) -> bool,
    ) -> Option<&'a Row<Resource>> {
        let mut found = None;
        self.visit(record, |users| {
            found = found.or_else(|| users.iter().copied().find(|user| picks(user)));
        });
        found
    }

    fn visit(&mut self, record: &Resource, mut visit: impl FnMut(&[&'a Row<Resource>])) {
        let view = self.view;
        for node in UseNode::using(view, record.object().into()) {
            match user_of(view, node) {
                Some(user) => visit(&[user]),
                None => visit((self.above.entry(node.id)).or_insert_with(|| above(view, node.id))),
            }
        }
    }
}

/// Returns the record that a node represents, or `None` for a node that only passes on what its
/// record once read.
fn user_of<'a>(view: &'a View, node: &UseNode) -> Option<&'a Row<Resource>> {
    let record = ResourceId::row_numbered::<Resource>(view, node.id.0)?;
    let is_engines = record.notes.kind != Kind::Host && node.id.subject() != Subject::LITERAL_IDS;
    (record.is_live() && (node.is_held || is_engines)).then_some(record)
}

fn above(view: &View, start: UseId) -> Vec<&Row<Resource>> {
    let (mut users, mut left, mut seen) = (Vec::new(), vec![start], BTreeSet::new());
    while let Some(id) = left.pop() {
        for node in UseNode::above(view, id).filter(|node| seen.insert(node.id)) {
            match user_of(view, node) {
                Some(user) => users.push(user),
                None => left.push(node.id),
            }
        }
    }
    users.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    users
}
