//! A naive model of secrets: their content, who may read and change each, and which revision each unit tracks.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::fleet::{SecretId, SecretOwner};
use orchstate::{ApplicationName, HookKind, RelationId, UnitId, View};

#[derive(Clone, Default)]
pub struct Model {
    pub secrets: BTreeMap<SecretId, Secret>,
}

#[derive(Clone)]
pub struct Secret {
    pub owner: SecretOwner,
    /// Each revision's content. The histories remove the latest only with the whole secret.
    pub revisions: BTreeMap<u64, String>,
    /// The revisions whose owner has run `secret-remove`.
    told_obsolete: BTreeSet<u64>,
    pub grants: BTreeSet<Grant>,
    pub readers: BTreeMap<UnitId, Reader>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub application: ApplicationName,
    pub unit: Option<UnitId>,
    pub relation: Option<RelationId>,
}

#[derive(Clone, Copy)]
pub struct Reader {
    pub revision: u64,
    /// The newest revision that the unit has read or been told of.
    pub told: u64,
}

#[derive(Clone)]
pub enum Edit {
    Add(SecretOwner, String),
    Set(String),
    Grant(Grant),
    /// Takes back every grant to an application and to its units.
    Revoke(ApplicationName),
    Remove(Option<u64>),
    /// Tracks a revision or, with `None`, the one that the same hook makes.
    Track(Option<u64>),
}

/// Whoever makes a run of edits, with the rights that they have at that moment.
pub enum Editor<'a> {
    Operator,
    Unit {
        id: &'a UnitId,
        leads: bool,
        relations: Vec<RelationId>,
    },
}

impl Model {
    /// The model after one commit's edits, or `None` if the engine must refuse one of them.
    pub fn edited(&self, editor: &Editor<'_>, edits: &[(SecretId, Edit)]) -> Option<Self> {
        let (mut model, mut revised) = (self.clone(), BTreeSet::new());
        for (id, edit) in edits {
            model.apply(editor, *id, edit, &mut revised)?;
        }
        Some(model)
    }

    /// Counts a hook as done. `latest` was its secret's latest revision when the hook was claimed.
    pub fn note_finish(&mut self, editor: &Editor<'_>, kind: &HookKind, latest: u64) -> Option<()> {
        let secret = self.secrets.get_mut(kind.secret()?)?;
        match (kind, editor) {
            (HookKind::SecretChanged { .. }, Editor::Unit { id, .. }) => {
                let reader = secret.readers.get_mut(id)?;
                reader.told = reader.told.max(latest);
            }
            (HookKind::SecretRemove { revision, .. }, _) if editor.manages(&secret.owner) => {
                secret.told_obsolete.insert(*revision);
            }
            _ => {}
        }
        Some(())
    }

    /// Drops what went with a unit, an application or a relation.
    pub fn prune(&mut self, view: &View) {
        self.secrets.retain(|_, secret| match &secret.owner {
            SecretOwner::Unit(unit) => view.unit(unit).is_ok(),
            SecretOwner::Application(name) => view.application(name).is_ok(),
            _ => true,
        });
        for secret in self.secrets.values_mut() {
            secret.grants.retain(|grant| {
                view.application(&grant.application).is_ok()
                    && grant.relation.is_none_or(|id| view.relation(&id).is_ok())
                    && grant.unit.as_ref().is_none_or(|id| view.unit(id).is_ok())
            });
            secret.readers.retain(|unit, _| view.unit(unit).is_ok());
            secret.drop_barred_readers();
        }
    }

    /// The secret hooks that a unit is owed, in their order.
    pub fn hooks_for(&self, unit: &UnitId, holds_lease: bool) -> Vec<HookKind> {
        let (mut changed, mut obsolete) = (Vec::new(), Vec::new());
        for (&id, secret) in &self.secrets {
            if (secret.readers.get(unit)).is_some_and(|reader| reader.told < secret.latest()) {
                changed.push(HookKind::SecretChanged { secret: id });
            }
            if secret.is_own(unit) && (holds_lease || matches!(secret.owner, SecretOwner::Unit(_)))
            {
                let revisions = secret
                    .revisions
                    .keys()
                    .filter(|number| secret.is_obsolete(**number));
                obsolete.extend(revisions.map(|&revision| HookKind::SecretRemove {
                    secret: id,
                    revision,
                }));
            }
        }
        changed.append(&mut obsolete);
        changed
    }

    fn apply(
        &mut self,
        editor: &Editor<'_>,
        id: SecretId,
        edit: &Edit,
        revised: &mut BTreeSet<SecretId>,
    ) -> Option<()> {
        if let (Edit::Track(revision), Editor::Unit { id: unit, .. }) = (edit, editor) {
            // A report is not refused for a read, even if the secret or the right to it has gone since.
            if let Some(secret) = self
                .secrets
                .get_mut(&id)
                .filter(|secret| secret.may_read(unit))
            {
                secret.track(unit, *revision);
            }
            return Some(());
        }
        if let Edit::Add(owner, _) = edit {
            assert!(
                self.secrets
                    .insert(id, Secret::new(owner.clone()))
                    .is_none(),
                "{id} repeats"
            );
        }
        let secret = self
            .secrets
            .get_mut(&id)
            .filter(|secret| editor.manages(&secret.owner))?;
        match edit {
            Edit::Add(_, content) | Edit::Set(content) => {
                let number = secret.latest() + u64::from(revised.insert(id));
                secret.revisions.insert(number, content.clone());
            }
            Edit::Grant(grant) => {
                if let Editor::Unit { relations, .. } = editor {
                    relations.contains(&grant.relation?).then_some(())?;
                }
                secret.grants.insert(grant.clone());
            }
            Edit::Revoke(application) => {
                secret
                    .grants
                    .retain(|grant| grant.application != *application);
                secret.drop_barred_readers();
            }
            Edit::Remove(None) => drop(self.secrets.remove(&id)),
            Edit::Remove(Some(number)) => {
                secret.revisions.remove(number)?;
                let latest = secret.latest();
                let moved = secret
                    .readers
                    .values_mut()
                    .filter(|reader| reader.revision == *number);
                moved.for_each(|reader| reader.revision = latest);
            }
            Edit::Track(_) => unreachable!("the operator tracks nothing"),
        }
        Some(())
    }
}

impl Secret {
    fn new(owner: SecretOwner) -> Self {
        Self {
            owner,
            revisions: BTreeMap::new(),
            told_obsolete: BTreeSet::new(),
            grants: BTreeSet::new(),
            readers: BTreeMap::new(),
        }
    }

    pub fn latest(&self) -> u64 {
        self.revisions.keys().next_back().copied().unwrap_or(0)
    }

    pub fn is_own(&self, unit: &UnitId) -> bool {
        match &self.owner {
            SecretOwner::Unit(owner) => owner == unit,
            SecretOwner::Application(name) => name == unit.application(),
            _ => false,
        }
    }

    pub fn may_read(&self, unit: &UnitId) -> bool {
        let covers = |grant: &Grant| {
            grant.application == *unit.application()
                && grant.unit.as_ref().is_none_or(|only| only == unit)
        };
        self.is_own(unit) || self.grants.iter().any(covers)
    }

    fn is_obsolete(&self, number: u64) -> bool {
        number != self.latest()
            && !self.told_obsolete.contains(&number)
            && self
                .readers
                .values()
                .all(|reader| reader.revision != number)
    }

    fn track(&mut self, unit: &UnitId, read: Option<u64>) {
        let read = read.unwrap_or(self.latest());
        let revision = if self.revisions.contains_key(&read) {
            read
        } else {
            self.latest()
        };
        if self
            .readers
            .get(unit)
            .is_none_or(|reader| reader.revision != read)
        {
            self.readers.insert(
                unit.clone(),
                Reader {
                    revision,
                    told: read,
                },
            );
        }
    }

    fn drop_barred_readers(&mut self) {
        let mut readers = std::mem::take(&mut self.readers);
        readers.retain(|unit, _| self.may_read(unit));
        self.readers = readers;
    }
}

impl Editor<'_> {
    pub fn manages(&self, owner: &SecretOwner) -> bool {
        match (self, owner) {
            (Self::Operator, SecretOwner::Model) => true,
            (Self::Unit { id, .. }, SecretOwner::Unit(unit)) => *id == unit,
            (Self::Unit { id, leads, .. }, SecretOwner::Application(name)) => {
                *leads && name == id.application()
            }
            _ => false,
        }
    }
}
