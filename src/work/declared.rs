//! The queues and the handlers of deadlines that a state was built with.

use std::any::{TypeId, type_name};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::queue::{Entry, KeyBytes, Policy, Queue, QueueKind, QueueName, Tally};
use super::{WorkError, upgrade};
use crate::Error;
use crate::store::{Key, Transaction, View};

pub(super) type Handler =
    Arc<dyn Fn(&mut Transaction<'_>, &KeyBytes) -> Result<(), Error> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Declared {
    queues: Vec<DeclaredQueue>,
    deadlines: Vec<DeclaredDeadline>,
    /// The first invalid declaration. It is reported by `build`, since the builder's other methods
    /// cannot fail.
    fault: Option<WorkError>,
}

struct DeclaredQueue {
    name: &'static str,
    key_type: TypeId,
    policy: Policy,
    fits: fn(&KeyBytes) -> bool,
}

struct DeclaredDeadline {
    name: &'static str,
    key_type: TypeId,
    handler: Handler,
    fits: fn(&KeyBytes) -> bool,
}

/// Whether `bytes` decode as a `K` that encodes to the same bytes again.
fn fits<K: Key + Serialize + DeserializeOwned>(bytes: &KeyBytes) -> bool {
    let stored = bytes.read::<K>().and_then(|key| KeyBytes::of(&key, ""));
    stored.is_ok_and(|stored| stored == *bytes)
}

impl Declared {
    pub(crate) fn add_queue<K: Key + Serialize + DeserializeOwned>(&mut self, queue: Queue<K>) {
        let (name, key_type, policy) = (queue.name(), TypeId::of::<K>(), queue.policy);
        let known = self.queues.iter().find(|known| known.name == name);
        if known.is_some_and(|known| (known.key_type, known.policy) != (key_type, policy)) {
            (self.fault).get_or_insert(WorkError::Duplicate {
                what: "queue",
                name,
            });
        } else if policy.lease.is_zero() {
            let work = format!("the keys of queue {name:?}");
            self.fault.get_or_insert(WorkError::ZeroLease { work });
        }

        self.queues.push(DeclaredQueue {
            name,
            key_type,
            policy,
            fits: fits::<K>,
        });
    }

    pub(crate) fn add_handler<K: Key + Serialize + DeserializeOwned>(
        &mut self,
        name: &'static str,
        handler: impl Fn(&mut Transaction<'_>, K) -> Result<(), Error> + Send + Sync + 'static,
    ) {
        if self.deadlines.iter().any(|known| known.name == name) {
            (self.fault).get_or_insert(WorkError::Duplicate {
                what: "deadline",
                name,
            });
        }
        let handler: Handler = Arc::new(move |tx, key| handler(tx, key.read()?));
        self.deadlines.push(DeclaredDeadline {
            name,
            key_type: TypeId::of::<K>(),
            handler,
            fits: fits::<K>,
        });
    }

    pub(crate) fn check(&self) -> Result<(), WorkError> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn queue<K: Key>(view: &View, name: &str) -> Result<(QueueName, Policy), WorkError> {
        match Self::find_queue(view, name).filter(|queue| queue.key_type == TypeId::of::<K>()) {
            Some(queue) => Ok((
                (QueueKind::Host, SmolStr::new_static(queue.name)),
                queue.policy,
            )),
            None => Err(WorkError::UnknownQueue {
                queue: name.into(),
                key_type: type_name::<K>(),
            }),
        }
    }

    pub(super) fn any_queue(view: &View, name: &str) -> Option<Policy> {
        Self::find_queue(view, name).map(|queue| queue.policy)
    }

    /// The handler of a deadline, and the type of key that it takes.
    pub(super) fn handler<'v>(view: &'v View, name: &str) -> Option<(TypeId, &'v Handler)> {
        Self::find_deadline(view, name).map(|deadline| (deadline.key_type, &deadline.handler))
    }

    /// Refuses to load an entry whose key does not fit its queue's key type, since it could never
    /// be handed out. Returns a replacement entry if this one needs upgrading from an older format.
    pub(super) fn check_loaded(entry: &Entry, view: &View) -> Result<Option<Entry>, String> {
        let (kind, name) = &Tally::of_entry(view, entry)
            .ok_or("it is of no queue")?
            .name;
        let (what, fits) = match kind {
            QueueKind::Host => (
                "queue",
                Self::find_queue(view, name).map(|queue| queue.fits),
            ),
            QueueKind::Deadlines => (
                "deadline",
                Self::find_deadline(view, name).map(|deadline| deadline.fits),
            ),
            QueueKind::Attempts => return Ok(upgrade::rescaled(entry, *kind)),
        };
        match fits.is_none_or(|fits| fits(&entry.key)) {
            true => Ok(upgrade::rescaled(entry, *kind)),
            false => Err(format!(
                "it is not of the type that {what} {name:?} now has for its keys"
            )),
        }
    }

    fn find_deadline<'v>(view: &'v View, name: &str) -> Option<&'v DeclaredDeadline> {
        (view.setting_ref::<Self>()?.deadlines.iter()).find(|deadline| deadline.name == name)
    }

    fn find_queue<'v>(view: &'v View, name: &str) -> Option<&'v DeclaredQueue> {
        (view.setting_ref::<Self>()?.queues.iter()).find(|queue| queue.name == name)
    }
}
