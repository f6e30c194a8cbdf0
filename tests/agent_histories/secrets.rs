//! A naive model of secrets: who may read and change each, and which revision each unit tracks.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::fleet::{SecretId, SecretOwner};
use orchstate::{ApplicationName, RelationId, Snapshot, Timestamp, UnitId};

#[derive(Clone, Debug, Default)]
pub struct Secrets(pub BTreeMap<SecretId, Secret>);

#[derive(Clone, Debug)]
pub struct Secret {
    pub owner: SecretOwner,
    pub label: Option<String>,
    pub revisions: BTreeMap<u64, Revision>,
    /// The highest number that a revision has had.
    pub highest: u64,
    pub grants: BTreeSet<Grant>,
    pub readers: BTreeMap<UnitId, Reader>,
    pub rotates: bool,
    /// The scheduled rotation that a hook has left undone, and when that hook comes again.
    pub rotate_again: Option<(Timestamp, Window)>,
}

#[derive(Clone, Debug, Default)]
pub struct Revision {
    pub content: String,
    pub expires: Option<Timestamp>,
    pub expired_again: Option<Window>,
    pub told_obsolete: bool,
}

/// A hook that repeats may come from the first time, and must come from the second.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub may: Timestamp,
    pub must: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub relation: Option<RelationId>,
    pub application: ApplicationName,
    pub unit: Option<UnitId>,
}

#[derive(Clone, Debug, Default)]
pub struct Reader {
    pub revision: u64,
    /// The newest revision that the unit has tracked or been told of.
    pub told: u64,
    pub label: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Change {
    pub content: Option<String>,
    pub label: Option<String>,
    pub expires: Option<Timestamp>,
    pub rotates: bool,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Add(SecretOwner, Change),
    Set(Change),
    Grant(Grant),
    Revoke(Option<RelationId>, Option<UnitId>),
    Remove(Option<u64>),
    /// Tracks a revision or, with `None`, the one that the same hook makes.
    Track(Option<u64>),
    Label(String),
}

/// What the engine may answer to a write. Of several verdicts, the greatest holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Accept,
    Either,
    Refuse,
}

/// The revision that one hook has made of each secret.
pub type Made = BTreeMap<SecretId, u64>;

impl Secrets {
    /// Makes one edit for a unit or, with `None`, for the operator. An edit that does not fit changes nothing.
    pub fn apply(
        &mut self,
        view: &Snapshot,
        unit: Option<&UnitId>,
        id: SecretId,
        edit: &Edit,
        made: &mut Made,
    ) -> Verdict {
        let owner = match (edit, self.0.get(&id)) {
            (Edit::Add(owner, _), _) => owner.clone(),
            (_, Some(secret)) => secret.owner.clone(),
            (_, None) => return Verdict::Either,
        };
        if !matches!(edit, Edit::Track(_) | Edit::Label(_)) && !manages(view, unit, &owner) {
            return Verdict::Refuse;
        }
        if let Edit::Add(_, change) | Edit::Set(change) = edit
            && change.label.is_some()
            && self.0.iter().any(|(other, secret)| {
                *other != id && secret.owner == owner && secret.label == change.label
            })
        {
            return Verdict::Refuse;
        }
        // A label that a unit knows from elsewhere is left to its own test in `cases`.
        let is_shared = |label: &String| matches!(&owner, SecretOwner::Unit(unit) if self.find(unit, label).is_some_and(|holder| holder != id));
        let verdict = match edit {
            Edit::Add(_, change) | Edit::Set(change)
                if change.label.as_ref().is_some_and(is_shared) =>
            {
                Verdict::Either
            }
            Edit::Label(label)
                if self
                    .find(unit.unwrap(), label)
                    .is_some_and(|holder| holder != id) =>
            {
                Verdict::Either
            }
            _ => Verdict::Accept,
        };
        let secret = self.0.entry(id).or_insert_with(|| Secret::new(owner));
        match edit {
            Edit::Add(_, change) | Edit::Set(change) => secret.change(id, change, made),
            Edit::Grant(grant) => {
                secret.grants.insert(grant.clone());
                // The relation or the grantee may have gone.
                return Verdict::Either;
            }
            Edit::Revoke(relation, unit) => secret.grants.retain(|grant| {
                (relation.is_some() && grant.relation != *relation)
                    || (unit.is_some() && grant.unit != *unit)
            }),
            Edit::Remove(None) => secret.revisions.clear(),
            Edit::Remove(Some(number)) => {
                if secret.revisions.remove(number).is_none() {
                    return Verdict::Either;
                }
                made.retain(|secret, made| (*secret, *made) != (id, *number));
            }
            Edit::Track(number) => {
                let number = number.or(made.get(&id).copied()).unwrap_or(secret.latest());
                let reader = secret.readers.entry(unit.unwrap().clone()).or_default();
                reader.revision = number;
                // A unit that has read a revision which has gone since is told of the latest.
                reader.told = if secret.revisions.contains_key(&number) {
                    reader.told.max(number)
                } else {
                    0
                };
            }
            Edit::Label(label) => {
                if let Some(reader) = secret.readers.get_mut(unit.unwrap()) {
                    reader.label = Some(label.clone());
                }
            }
        }
        if let Some(&latest) = secret.revisions.keys().next_back() {
            let readers = secret.readers.values_mut();
            for reader in readers.filter(|reader| !secret.revisions.contains_key(&reader.revision))
            {
                reader.revision = latest;
            }
        }
        self.0.retain(|_, secret| !secret.revisions.is_empty());
        verdict
    }

    /// Makes all of a hook's edits, in their order. A secret's last expiry then goes to its latest
    /// revision, unless the hook has since removed the revision that it was meant for.
    pub fn replay(
        &mut self,
        view: &Snapshot,
        unit: &UnitId,
        edits: &[(SecretId, Edit)],
    ) -> (Verdict, Made) {
        let (mut verdict, mut made) = (Verdict::Accept, Made::new());
        let mut expiries = BTreeMap::new();
        for (id, edit) in edits {
            match edit {
                Edit::Add(_, change) | Edit::Set(change) => {
                    expiries.extend(change.expires.map(|time| (*id, time)));
                }
                Edit::Remove(only)
                    if only.is_none() || *only == self.0.get(id).map(Secret::latest) =>
                {
                    expiries.remove(id);
                }
                _ => {}
            }
            verdict = verdict.max(self.apply(view, Some(unit), *id, edit, &mut made));
        }
        for (id, time) in expiries {
            let latest =
                (self.0.get_mut(&id)).and_then(|secret| secret.revisions.values_mut().next_back());
            if let Some(latest) = latest.filter(|latest| latest.expires != Some(time)) {
                (latest.expires, latest.expired_again) = (Some(time), None);
            }
        }
        (verdict, made)
    }

    /// Drops what went with a unit, an application, a relation or a right.
    pub fn prune(&mut self, view: &Snapshot) {
        self.0.retain(|_, secret| match &secret.owner {
            SecretOwner::Unit(unit) => view.unit(unit).is_ok(),
            SecretOwner::Application(name) => view.application(name).is_ok(),
            _ => true,
        });
        for secret in self.0.values_mut() {
            secret.grants.retain(|grant| {
                view.application(&grant.application).is_ok()
                    && grant.relation.is_none_or(|id| view.relation(&id).is_ok())
                    && grant.unit.as_ref().is_none_or(|id| view.unit(id).is_ok())
            });
            let mut readers = std::mem::take(&mut secret.readers);
            readers.retain(|unit, _| view.unit(unit).is_ok() && secret.may_read(unit));
            secret.readers = readers;
        }
    }

    pub fn find(&self, unit: &UnitId, label: &str) -> Option<SecretId> {
        let owned_by = |owner: SecretOwner| {
            self.0
                .iter()
                .find(|(_, secret)| secret.owner == owner && secret.label.as_deref() == Some(label))
                .map(|(id, _)| *id)
        };
        owned_by(SecretOwner::Unit(unit.clone()))
            .or_else(|| owned_by(SecretOwner::Application(unit.application().clone())))
            .or_else(|| self.labelled_by(unit, label))
    }

    pub fn labelled_by(&self, unit: &UnitId, label: &str) -> Option<SecretId> {
        let has_label = |secret: &Secret| {
            secret
                .readers
                .get(unit)
                .is_some_and(|reader| reader.label.as_deref() == Some(label))
        };
        self.0
            .iter()
            .find(|(_, secret)| has_label(secret))
            .map(|(id, _)| *id)
    }
}

impl Secret {
    fn new(owner: SecretOwner) -> Self {
        Self {
            owner,
            label: None,
            revisions: BTreeMap::new(),
            highest: 0,
            grants: BTreeSet::new(),
            readers: BTreeMap::new(),
            rotates: false,
            rotate_again: None,
        }
    }

    fn change(&mut self, id: SecretId, change: &Change, made: &mut Made) {
        if let Some(content) = &change.content
            && self
                .revisions
                .values()
                .next_back()
                .is_none_or(|latest| latest.content != *content)
        {
            let number = *made.entry(id).or_insert(self.highest + 1);
            self.highest = number;
            self.revisions.entry(number).or_default().content = content.clone();
        }
        self.label = change.label.clone().or(self.label.take());
        self.rotates |= change.rotates;
    }

    pub fn latest(&self) -> u64 {
        *self.revisions.keys().next_back().unwrap()
    }

    pub fn is_obsolete(&self, number: u64) -> bool {
        number != self.latest()
            && self
                .readers
                .values()
                .all(|reader| reader.revision != number)
    }

    pub fn is_own(&self, unit: &UnitId) -> bool {
        self.owner == SecretOwner::Unit(unit.clone())
            || self.owner == SecretOwner::Application(unit.application().clone())
    }

    pub fn may_read(&self, unit: &UnitId) -> bool {
        let covers = |grant: &Grant| {
            grant.application == *unit.application()
                && grant.unit.as_ref().is_none_or(|only| only == unit)
        };
        self.is_own(unit) || self.grants.iter().any(covers)
    }
}

pub fn leads(view: &Snapshot, unit: &UnitId) -> bool {
    view.lease(unit.application())
        .is_some_and(|lease| lease.holder() == unit)
}

pub fn manages(view: &Snapshot, unit: Option<&UnitId>, owner: &SecretOwner) -> bool {
    match (owner, unit) {
        (SecretOwner::Model, None) => true,
        (SecretOwner::Unit(owner), Some(unit)) => owner == unit,
        (SecretOwner::Application(name), Some(unit)) => {
            name == unit.application() && leads(view, unit)
        }
        _ => false,
    }
}
