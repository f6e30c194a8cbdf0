//! Which revision of a secret each unit reads, and by what label it finds it.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::spec::checked_label;
use super::{Secret, SecretError, SecretId, SecretOwner};
use crate::Error;
use crate::fleet::UnitId;
use crate::fleet::cascade::Cascade;
use crate::fleet::hook::{Audience, Subject};
use crate::rows::tables;
use crate::store::{Index, Record, View};

/// The revision of a secret that one unit reads. The unit's first read creates the row, and the row
/// stays while the unit may read the secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Tracker {
    pub(in crate::fleet) secret: SecretId,
    pub(in crate::fleet) unit: UnitId,
    pub(in crate::fleet) revision: u64,
    pub(in crate::fleet) label: Option<SmolStr>,
    /// Whether the unit was moved to `revision` because the revision that it had read was removed.
    pub(super) was_moved: bool,
}

tables! {
    Tracker in "orchstate.secret_trackers" by (SecretId, UnitId) = |tracker| (tracker.secret, tracker.unit.clone()),
        BY_REVISION, BY_UNIT, BY_LABEL;
}

impl Tracker {
    pub(super) const BY_REVISION: Index<Self, (SecretId, u64)> =
        Index::new("revision", |tracker| (tracker.secret, tracker.revision));

    pub(super) const BY_UNIT: Index<Self, UnitId> =
        Index::new("unit", |tracker| tracker.unit.clone());

    const BY_LABEL: Index<Self, (UnitId, SmolStr)> = Index::optional("label", |tracker| {
        Some((tracker.unit.clone(), tracker.label.clone()?))
    });
}

impl View {
    /// The secret that an owner finds under a label. A unit looks at its own secrets, then its
    /// application's, and then those that it has labelled as a consumer.
    pub(in crate::fleet) fn labelled_by(
        &self,
        owner: &SecretOwner,
        label: &str,
    ) -> Option<SecretId> {
        self.all_labelled_by(owner, label)
            .into_iter()
            .flatten()
            .next()
    }

    /// Every secret that an owner has under a label, in the order in which `labelled_by` tries
    /// them.
    pub(super) fn all_labelled_by(
        &self,
        owner: &SecretOwner,
        label: &str,
    ) -> [Option<SecretId>; 3] {
        let owned = |owner| {
            Some(
                self.lookup(Secret::BY_LABEL, &(owner, label.into()))
                    .next()?
                    .id,
            )
        };
        let SecretOwner::Unit(unit) = owner else {
            return [owned(owner.clone()), None, None];
        };
        let [own, shared] = SecretOwner::readable_by(unit).map(owned);
        let tracked = self
            .lookup(Tracker::BY_LABEL, &(unit.clone(), label.into()))
            .next();
        [own, shared, tracked.map(|tracker| tracker.secret)]
    }

    /// The label by which a unit knows a secret. A consumer never sees the owner's label.
    pub(in crate::fleet) fn label_known_to(&self, unit: &UnitId, id: SecretId) -> Option<&str> {
        let secret = self.peek::<Secret>(&id)?;
        let own = secret
            .label()
            .filter(|_| SecretOwner::readable_by(unit).contains(&secret.owner));
        own.or_else(|| self.peek::<Tracker>(&(id, unit.clone()))?.label.as_deref())
    }
}

impl Cascade<'_, '_> {
    /// Records that a unit has read a revision, or the latest if `read` is `None`. Does nothing if
    /// the secret was removed, or the unit lost its right to it, since the read.
    pub(super) fn track(
        &mut self,
        unit: &UnitId,
        id: SecretId,
        read: Option<u64>,
        label: Option<&str>,
    ) -> Result<(), Error> {
        let Ok(latest) = self.readable_secret(unit, id).map(|secret| secret.latest) else {
            return Ok(());
        };
        let read = read.unwrap_or(latest);
        let revision = self
            .secret_revision(id, read)
            .map_or(latest, |found| found.number);
        let old = self.get::<Tracker>(&(id, unit.clone()));
        let mut kept = old.as_ref().and_then(|old| old.label.clone());
        if let Some(label) = label.filter(|label| kept.as_deref() != Some(*label)) {
            match self.labelled_by(&SecretOwner::Unit(unit.clone()), label) {
                Some(holder) if holder != id => {
                    return Err(SecretError::LabelTaken {
                        label: label.into(),
                        holder,
                    }
                    .into());
                }
                Some(_) => {}
                None => kept = checked_label(label)?,
            }
        }
        self.write(Tracker {
            secret: id,
            unit: unit.clone(),
            revision,
            label: kept,
            was_moved: revision != read,
        })?;
        if old.as_ref().is_some_and(|old| old.revision == read) {
            return Ok(());
        }
        match (Audience::Unit(unit.clone()), Subject::SecretChanged(id)) {
            (unit, subject) if read == latest => self.withdraw_notice(unit, subject)?,
            (unit, subject) => self.post_notice(unit, subject)?,
        }
        self.review_revision(id, revision)?;
        old.map_or(Ok(()), |old| self.review_revision(id, old.revision))
    }

    pub(super) fn drop_tracker(&mut self, tracker: &Tracker) -> Result<(), Error> {
        self.erase::<Tracker>(&tracker.key())?;
        self.withdraw_notice(
            Audience::Unit(tracker.unit.clone()),
            Subject::SecretChanged(tracker.secret),
        )?;
        self.review_revision(tracker.secret, tracker.revision)
    }
}
