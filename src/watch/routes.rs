//! From a commit's writes to the topics that they touch.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::selection::Subscription;
use super::topic::Topic;
use crate::store::{Draft, Key, TableId};

/// A family of topics, told apart by a key, an index value or nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Commits,
    PublicTables,
    Table(TableId),
    Keys(TableId),
    /// The second field is the index's place in its table.
    Index(TableId, usize),
    Values(TableId, usize),
}

/// Calls its last argument with each `T` that a settled draft touches.
pub(super) type Touched<T> = Box<dyn Fn(&Draft, &mut dyn FnMut(&T)) + Send + Sync>;

/// Every topic that has a watcher.
#[derive(Default)]
pub(super) struct Routes(BTreeMap<Source, Box<dyn AnyRouter>>);

impl Routes {
    /// The topic for one more watcher.
    pub(super) fn join<T: Key>(&mut self, subscription: Subscription<T>) -> Arc<Topic> {
        let Subscription {
            source,
            selection,
            value,
            touched,
        } = subscription;
        let topics = BTreeMap::new();
        let router = (self.0.entry(source)).or_insert_with(|| Box::new(Router { touched, topics }));
        let topic = || Arc::new(Topic::new(source, selection));
        let topic = match (&mut **router as &mut dyn Any).downcast_mut::<Router<T>>() {
            Some(router) => Arc::clone(router.topics.entry(value).or_insert_with(topic)),
            // A source fixes the type of its values, so this cannot happen.
            None => topic(),
        };
        topic.add_watcher();
        topic
    }

    /// Forgets the topic when its last watcher leaves.
    pub(super) fn leave(&mut self, topic: &Topic) {
        if topic.remove_watcher()
            && let Some(router) = self.0.get_mut(&topic.source)
            && router.remove(topic.selection.routed_by())
        {
            self.0.remove(&topic.source);
        }
    }

    /// Visits the topics that `draft` touches, perhaps more than once each.
    pub(super) fn route<'a>(&'a self, draft: &Draft, visit: &mut dyn FnMut(&'a Topic)) {
        self.0
            .values()
            .for_each(|router| router.route(draft, visit));
    }

    pub(super) fn for_each(&self, visit: &mut dyn FnMut(&Topic)) {
        self.0.values().for_each(|router| router.for_each(visit));
    }
}

struct Router<T> {
    touched: Touched<T>,
    topics: BTreeMap<T, Arc<Topic>>,
}

trait AnyRouter: Any + Send + Sync {
    /// Returns whether no topic is left.
    fn remove(&mut self, value: &dyn Any) -> bool;
    fn route<'a>(&'a self, draft: &Draft, visit: &mut dyn FnMut(&'a Topic));
    fn for_each(&self, visit: &mut dyn FnMut(&Topic));
}

impl<T: Key> AnyRouter for Router<T> {
    fn remove(&mut self, value: &dyn Any) -> bool {
        if let Some(value) = value.downcast_ref::<T>() {
            self.topics.remove(value);
        }
        self.topics.is_empty()
    }

    fn route<'a>(&'a self, draft: &Draft, visit: &mut dyn FnMut(&'a Topic)) {
        (self.touched)(draft, &mut |value| {
            if let Some(topic) = self.topics.get(value) {
                visit(topic);
            }
        });
    }

    fn for_each(&self, visit: &mut dyn FnMut(&Topic)) {
        self.topics.values().for_each(|topic| visit(topic));
    }
}
