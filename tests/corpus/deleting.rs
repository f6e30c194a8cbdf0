//! What a listing at full depth must show in the middle of a delete.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::{ListedResource, Operation, Phase, ResourceFilter, StackId, View};

pub struct Deletion {
    stack: StackId,
    before: BTreeMap<String, ListedResource>,
    /// The paths of the host's objects that are not deleted yet.
    objects: BTreeSet<String>,
}

fn list(view: &View, stack: &StackId) -> Vec<ListedResource> {
    let everything = ResourceFilter::new().nested_depth(usize::MAX);
    view.find_resources(stack, &everything).unwrap()
}

/// A deleted record is listed until its request ends.
fn is_alive(record: &ListedResource) -> bool {
    record.state() != Phase::DELETE_COMPLETE
}

impl Deletion {
    /// Takes the state before the delete.
    pub fn new(view: &View, stack: StackId) -> Self {
        let listed = list(view, &stack).into_iter();
        let before = BTreeMap::from_iter(listed.map(|record| (record.path().to_owned(), record)));
        let is_object =
            |record: &&ListedResource| record.physical_id().is_some_and(|id| id.starts_with("id-"));
        let objects = before.values().filter(is_object);
        let objects = objects.map(|record| record.path().into()).collect();
        Self {
            stack,
            before,
            objects,
        }
    }

    pub fn claimed(&self, view: &View, path: &str) {
        assert_eq!(
            self.check(view)[path].state(),
            Phase::DELETE_IN_PROGRESS,
            "{path}"
        );
    }

    pub fn reported(&mut self, view: &View, path: &str) {
        assert!(self.objects.remove(path), "{path} is deleted once");
        assert!(
            !self.check(view).get(path).is_some_and(is_alive),
            "{path} is gone"
        );
    }

    fn check(&self, view: &View) -> BTreeMap<String, ListedResource> {
        let mut now = BTreeMap::new();
        for record in list(view, &self.stack) {
            let path = record.path().to_owned();
            assert!(
                now.insert(path.clone(), record).is_none(),
                "{path} is listed once"
            );
        }
        for path in &self.objects {
            assert!(now.get(path).is_some_and(is_alive), "{path} still exists");
        }
        for (path, record) in &now {
            let was = &self.before[path];
            assert_eq!(
                (
                    record.resource_type(),
                    record.physical_id(),
                    record.parent_resource(),
                    record.nested_stack()
                ),
                (
                    was.resource_type(),
                    was.physical_id(),
                    was.parent_resource(),
                    was.nested_stack()
                ),
                "{path}",
            );
            assert!(
                record.state() == was.state() || record.state().operation == Operation::Delete,
                "{path}"
            );
            let (owner, _) = path.rsplit_once('/').unwrap_or_default();
            let stack = now.get(owner).and_then(|owner| owner.nested_stack());
            assert_eq!(
                Some(record.own_stack()),
                stack.or(owner.is_empty().then_some(&self.stack)),
                "{path}"
            );
            let sibling = |name: &str| [owner, name].join("/").trim_start_matches('/').to_owned();
            let users = was
                .required_by()
                .filter(|name| now.get(&sibling(name)).is_some_and(is_alive));
            assert_eq!(
                Vec::from_iter(record.required_by()),
                Vec::from_iter(users),
                "{path}"
            );
        }
        now
    }
}
