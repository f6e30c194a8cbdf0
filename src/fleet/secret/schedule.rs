//! When secrets expire and rotate. Both go by the wall clock, as a certificate's dates do.

use std::time::Duration;

use smol_str::{ToSmolStr, format_smolstr};

use super::{Rotation, Secret, SecretId, SecretRevision};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::hook::Subject;
use crate::store::{End, Scale, Timestamp, Transaction};

/// The kind of a revision's deadline. Its subject is the secret's id, a slash and the revision's
/// number.
pub(crate) const SECRET_EXPIRY: &str = "secret-expiry";

/// The kind of the deadline for a secret's next rotation. Its subject is the secret's id.
pub(crate) const SECRET_ROTATION: &str = "secret-rotation";

/// The delay before `secret-expired` repeats if the hook kept the revision, or `secret-rotate`
/// repeats if it made no new one.
const REPEAT: Duration = Duration::from_mins(5);

impl Transaction<'_> {
    /// Posts the `secret-expired` notice when a revision's deadline arrives.
    pub(crate) fn expire_secret(&mut self, subject: &str) -> Result<(), Error> {
        let read = |(id, number): (&str, &str)| id.parse().ok().zip(number.parse().ok());
        (subject.split_once('/').and_then(read)).map_or(Ok(()), |(id, number)| {
            self.post_owner_notice(id, Subject::SecretExpired(id, number))
        })
    }

    /// Posts the `secret-rotate` notice when a secret's rotation is due.
    pub(crate) fn post_secret_rotate(&mut self, subject: &str) -> Result<(), Error> {
        (subject.parse()).map_or(Ok(()), |id| {
            self.post_owner_notice(id, Subject::SecretRotate(id))
        })
    }

    fn post_owner_notice(&mut self, id: SecretId, subject: Subject) -> Result<(), Error> {
        let owner = self
            .peek::<Secret>(&id)
            .and_then(|secret| secret.owner.audience());
        owner.map_or(Ok(()), |owner| {
            self.cascade(|tx| tx.post_notice(owner, subject))
        })
    }
}

impl Cascade<'_, '_> {
    /// Sets when a secret's latest revision expires.
    pub(super) fn set_expiry(&mut self, secret: &Secret, time: Timestamp) -> Result<(), Error> {
        let (id, number) = (secret.id, secret.latest);
        if self.secret_revision(id, number)?.expires == Some(time) {
            return Ok(());
        }
        self.modify(&(id, number), |revision: &mut SecretRevision| {
            revision.expires = Some(time)
        })?;
        self.clear_expiry(secret, number)?;
        self.set_expiry_due(id, number, Some(time.into()))
    }

    pub(super) fn clear_expiry(&mut self, secret: &Secret, number: u64) -> Result<(), Error> {
        self.withdraw_owner_notice(secret, Subject::SecretExpired(secret.id, number))?;
        self.set_expiry_due(secret.id, number, None)
    }

    /// Schedules another `secret-expired`, because the owner kept the expired revision.
    pub(in crate::fleet) fn repeat_expiry(
        &mut self,
        id: SecretId,
        number: u64,
    ) -> Result<(), Error> {
        self.set_expiry_due(id, number, Some(self.time().after(Scale::Passed, REPEAT)))
    }

    /// Schedules the first future rotation that lies a whole number of periods after `from`.
    pub(super) fn schedule_rotation(
        &mut self,
        secret: &Secret,
        rotation: Rotation,
        from: Timestamp,
    ) -> Result<(), Error> {
        let mut times = std::iter::successors(rotation.after(from), |time| rotation.after(*time));
        let next = times.find(|time| *time > self.now());
        self.modify(&secret.id, |secret: &mut Secret| {
            (secret.rotation, secret.next_rotation) = (rotation, next)
        })?;
        self.withdraw_owner_notice(secret, Subject::SecretRotate(secret.id))?;
        self.set_due(
            SECRET_ROTATION,
            &secret.id.to_smolstr(),
            next.map(End::from),
        )
    }

    /// Schedules the next rotation, after the owner has made a revision in `secret-rotate`.
    pub(super) fn finish_rotation(&mut self, id: SecretId) -> Result<(), Error> {
        let secret = self.get::<Secret>(&id);
        let scheduled = secret
            .as_ref()
            .and_then(|secret| secret.next_rotation)
            .filter(|time| *time <= self.now());
        (secret.zip(scheduled)).map_or(Ok(()), |(secret, from)| {
            self.schedule_rotation(&secret, secret.rotation, from)
        })
    }

    /// Schedules another `secret-rotate`, because the owner made no revision.
    pub(in crate::fleet) fn repeat_rotation(&mut self, id: SecretId) -> Result<(), Error> {
        let end = self.time().after(Scale::Passed, REPEAT);
        self.set_due(SECRET_ROTATION, &id.to_smolstr(), Some(end))
    }

    fn set_expiry_due(&mut self, id: SecretId, number: u64, end: Option<End>) -> Result<(), Error> {
        self.set_due(SECRET_EXPIRY, &format_smolstr!("{id}/{number}"), end)
    }

    fn withdraw_owner_notice(&mut self, secret: &Secret, subject: Subject) -> Result<(), Error> {
        (secret.owner.audience()).map_or(Ok(()), |owner| self.withdraw_notice(owner, subject))
    }
}
