//! Adding, changing and removing secrets and their revisions, once the caller's right to do so is
//! known.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use super::spec::checked_label;
use super::{
    Grant, Rotation, Secret, SecretContent, SecretError, SecretId, SecretOwner, SecretRevision,
    SecretSpec, Tracker,
};
use crate::Error;
use crate::fleet::UnitId;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::hook::{Audience, Subject};
use crate::rows::{erase_owned, owned_by};
use crate::store::{Record, View};
use crate::text::bounded;

pub(super) const MAX_SECRETS: usize = 1000;

/// The secrets that have gained a revision in this commit. Further content for such a secret
/// replaces that revision's content.
pub(in crate::fleet) type Revised = BTreeSet<SecretId>;

impl Cascade<'_, '_> {
    /// Creates a secret. The caller must call [`check_secret_count`](Self::check_secret_count)
    /// afterwards.
    pub(super) fn create_secret(
        &mut self,
        id: SecretId,
        owner: SecretOwner,
        spec: &SecretSpec,
        revised: &mut Revised,
    ) -> Result<(), Error> {
        if self.peek::<Secret>(&id).is_some() {
            return Err(SecretError::Exists { secret: id }.into());
        }
        if spec.content.is_none() {
            let rule = "a new secret needs some";
            return Err(SecretError::UnfitContent { rule }.into());
        }
        revised.remove(&id);
        self.write(Secret {
            id,
            owner,
            label: None,
            description: SmolStr::default(),
            rotation: Rotation::Never,
            next_rotation: None,
            latest: 0,
            highest: 0,
        })?;
        self.change_secret(id, spec, revised)
    }

    pub(super) fn check_secret_count(&self, owner: SecretOwner) -> Result<(), Error> {
        match self.secrets_of(&owner).nth(MAX_SECRETS) {
            Some(_) => Err(SecretError::TooMany {
                owner,
                limit: MAX_SECRETS,
            }
            .into()),
            None => Ok(()),
        }
    }

    /// Applies all of `spec` but its expiry, which a hook sets after its last edit.
    pub(super) fn change_secret(
        &mut self,
        id: SecretId,
        spec: &SecretSpec,
        revised: &mut Revised,
    ) -> Result<(), Error> {
        let secret = self.secret(&id)?;
        if let Some(label) = &spec.label {
            let label = checked_label(label)?;
            // A unit may reuse the label of one of its application's secrets. The unit's own secret
            // then hides the application's.
            let holder = label.as_ref().and_then(|label| {
                let [own, _, tracked] = self.all_labelled_by(&secret.owner, label);
                own.or(tracked)
            });
            if let Some((label, holder)) = label.as_ref().zip(holder.filter(|holder| *holder != id))
            {
                return Err(SecretError::LabelTaken {
                    label: label.to_string(),
                    holder,
                }
                .into());
            }
            self.modify(&id, |secret: &mut Secret| secret.label = label)?;
        }
        if let Some(description) = &spec.description {
            self.modify(&id, |secret: &mut Secret| {
                secret.description = bounded(description)
            })?;
        }
        if let Some(content) = &spec.content {
            self.revise(&secret, content, revised)?;
        }
        let rotation = spec
            .rotation
            .filter(|rotation| *rotation != secret.rotation);
        rotation.map_or(Ok(()), |rotation| {
            self.schedule_rotation(&secret, rotation, self.now())
        })
    }

    fn revise(
        &mut self,
        secret: &Secret,
        content: &SecretContent,
        revised: &mut Revised,
    ) -> Result<(), Error> {
        content.check()?;
        let (id, content) = (secret.id, content.clone());
        let latest = self.peek::<SecretRevision>(&(id, secret.latest));
        if latest.is_some_and(|latest| latest.content == content) {
            return Ok(());
        }
        if !revised.insert(id) && secret.latest == secret.highest {
            let before = self.secret_revisions(&id).nth_back(1);
            if before.is_some_and(|before| before.content == content) {
                revised.remove(&id);
                return self.remove_revisions(secret, Some(secret.latest));
            }
            return self.modify(&(id, secret.latest), |revision: &mut SecretRevision| {
                revision.content = content
            });
        }
        let (number, created_at) = (secret.highest.saturating_add(1), self.now());
        self.write(SecretRevision {
            secret: id,
            number,
            content,
            created_at,
            expires: None,
            was_told: false,
        })?;
        self.modify(&id, |secret: &mut Secret| {
            (secret.latest, secret.highest) = (number, number)
        })?;
        for tracker in cloned_rows(owned_by::<Tracker, _, _>(self, &id)) {
            self.post_notice(
                Audience::Unit(tracker.unit.clone()),
                Subject::SecretChanged(id),
            )?;
        }
        self.review_revision(id, secret.latest)
    }

    /// Posts the `secret-remove` notice for a revision if the revision is obsolete, and withdraws
    /// the notice otherwise. The owner is told of each revision only once.
    pub(super) fn review_revision(&mut self, id: SecretId, number: u64) -> Result<(), Error> {
        let secret = self.secret(&id)?;
        let is_obsolete = number != secret.latest
            && self
                .peek::<SecretRevision>(&(id, number))
                .is_some_and(|revision| !revision.was_told)
            && self
                .lookup(Tracker::BY_REVISION, &(id, number))
                .next()
                .is_none();
        match (secret.owner.audience(), Subject::SecretRemove(id, number)) {
            (None, _) => Ok(()),
            (Some(owner), subject) if is_obsolete => self.post_notice(owner, subject),
            (Some(owner), subject) => self.withdraw_notice(owner, subject),
        }
    }

    /// Records that a unit has run `secret-remove`. If the unit still manages the secret and has
    /// kept the revision, the hook is not repeated.
    pub(in crate::fleet) fn finish_secret_remove(
        &mut self,
        unit: &UnitId,
        id: SecretId,
        number: u64,
    ) -> Result<(), Error> {
        if self.managed_secret(unit, id).is_err() || self.secret_revision(id, number).is_err() {
            return Ok(());
        }
        self.modify(&(id, number), |revision: &mut SecretRevision| {
            revision.was_told = true
        })?;
        self.review_revision(id, number)
    }

    /// Removes one revision or all. Removing the last revision removes the secret.
    pub(super) fn remove_revisions(
        &mut self,
        secret: &Secret,
        only: Option<u64>,
    ) -> Result<(), Error> {
        let id = secret.id;
        let numbers = match only {
            Some(number) => vec![self.secret_revision(id, number)?.number],
            None => Vec::from_iter(self.secret_revisions(&id).map(|revision| revision.number)),
        };
        for number in numbers {
            self.erase::<SecretRevision>(&(id, number))?;
            self.clear_expiry(secret, number)?;
            self.review_revision(id, number)?;
        }
        let left = self
            .secret_revisions(&id)
            .next_back()
            .map(|revision| revision.number);
        if let Some((removed, latest)) = only.zip(left) {
            return self.move_trackers_to_latest(id, removed, latest);
        }
        self.schedule_rotation(secret, Rotation::Never, self.now())?;
        for tracker in cloned_rows(owned_by::<Tracker, _, _>(self, &id)) {
            self.drop_tracker(&tracker)?;
        }
        erase_owned::<Grant, _, _>(self, &id)?;
        self.erase::<Secret>(&id).map(drop)
    }

    /// Moves the readers of a removed revision to the latest revision. The move causes no hook.
    fn move_trackers_to_latest(
        &mut self,
        id: SecretId,
        removed: u64,
        latest: u64,
    ) -> Result<(), Error> {
        let readers =
            |view: &View, number| cloned_rows(view.lookup(Tracker::BY_REVISION, &(id, number)));
        if removed > latest {
            self.modify(&id, |secret: &mut Secret| secret.latest = latest)?;
            self.review_revision(id, latest)?;
            for tracker in readers(self, latest)
                .iter()
                .filter(|tracker| !tracker.was_moved)
            {
                self.withdraw_notice(
                    Audience::Unit(tracker.unit.clone()),
                    Subject::SecretChanged(id),
                )?;
            }
        }
        (readers(self, removed).iter()).try_for_each(|reader| {
            self.modify(&reader.key(), |tracker: &mut Tracker| {
                (tracker.revision, tracker.was_moved) = (latest, true)
            })
        })
    }

    /// Removes the secrets of a unit or an application that is being removed.
    pub(super) fn remove_secrets_of(&mut self, owner: &SecretOwner) -> Result<(), Error> {
        (cloned_rows(self.secrets_of(owner)).iter())
            .try_for_each(|secret| self.remove_revisions(secret, None))
    }
}
