//! A secret's own row, and those of its revisions.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Rotation, SecretContent, SecretError, SecretId, SecretOwner};
use crate::Error;
use crate::rows::{owned_by, tables};
use crate::store::{Index, Record, Row, Timestamp, View};

/// A secret's metadata. The content is in its [revisions](View::secret_revisions).
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    pub(super) id: SecretId,
    pub(super) owner: SecretOwner,
    pub(super) label: Option<SmolStr>,
    pub(super) description: SmolStr,
    pub(super) rotation: Rotation,
    pub(super) next_rotation: Option<Timestamp>,
    pub(super) latest: u64,
    /// The highest number that any revision has had.
    pub(super) highest: u64,
}

impl Secret {
    pub(super) const BY_OWNER: Index<Self, SecretOwner> =
        Index::new("owner", |secret| secret.owner.clone());

    pub(super) const BY_LABEL: Index<Self, (SecretOwner, SmolStr)> =
        Index::optional("label", |secret| {
            Some((secret.owner.clone(), secret.label.clone()?))
        });

    /// The secret's URI.
    #[must_use]
    pub fn id(&self) -> &SecretId {
        &self.id
    }

    /// The secret's owner, who alone may change it.
    #[must_use]
    pub fn owner(&self) -> &SecretOwner {
        &self.owner
    }

    /// The name by which the owner finds the secret.
    #[must_use]
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// The secret's description, which may be empty.
    #[must_use]
    pub fn description(&self) -> &str {
        &self.description
    }

    /// How often the secret is to be rotated.
    #[must_use]
    pub fn rotation(&self) -> Rotation {
        self.rotation
    }

    /// When the next rotation is due. Once it is due, the time stays in the past until a
    /// `secret-rotate` hook makes a revision.
    #[must_use]
    pub fn next_rotation(&self) -> Option<Timestamp> {
        self.next_rotation
    }

    /// The number of the secret's latest revision.
    #[must_use]
    pub fn latest_revision(&self) -> u64 {
        self.latest
    }
}

/// One revision of a [`Secret`]. Its content is in no event, and `Debug` does not show it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretRevision {
    pub(super) secret: SecretId,
    pub(super) number: u64,
    pub(super) content: SecretContent,
    pub(super) created_at: Timestamp,
    pub(super) expires: Option<Timestamp>,
    /// Whether the owner has run `secret-remove` for this revision.
    pub(super) was_told: bool,
}

tables! {
Secret in "orchstate.secrets" by SecretId = |secret| secret.id, BY_OWNER, BY_LABEL;
}

impl Record for SecretRevision {
    const TABLE: &'static str = "orchstate.secret_revisions";
    const PRIVATE: bool = true;
    type Key = (SecretId, u64);

    fn key(&self) -> Self::Key {
        (self.secret, self.number)
    }

    fn redacted(&self) -> Option<Self> {
        let content = SecretContent::from_iter::<[(&str, &str); 0]>([]);
        Some(Self {
            content,
            ..self.clone()
        })
    }
}

impl SecretRevision {
    /// The revision's number, from 1. No number is used twice.
    #[must_use]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The revision's content.
    #[must_use]
    pub fn content(&self) -> &SecretContent {
        &self.content
    }

    /// When the revision was made.
    #[must_use]
    pub fn created_at(&self) -> Timestamp {
        self.created_at
    }

    /// When the revision expires, if it does.
    #[must_use]
    pub fn expires(&self) -> Option<Timestamp> {
        self.expires
    }
}

/// # Secrets
impl View {
    /// The secret with this id.
    ///
    /// # Errors
    ///
    /// [`SecretError::NotFound`] if there is none.
    pub fn secret(&self, id: &SecretId) -> Result<Row<Secret>, Error> {
        Ok(self.get(id).ok_or(SecretError::NotFound { secret: *id })?)
    }

    /// All secrets, by id.
    pub fn secrets(&self) -> impl DoubleEndedIterator<Item = &Row<Secret>> {
        self.rows()
    }

    /// One owner's secrets, by id.
    pub fn secrets_of<'v>(
        &'v self,
        owner: &SecretOwner,
    ) -> impl DoubleEndedIterator<Item = &'v Row<Secret>> + use<'v> {
        self.lookup(Secret::BY_OWNER, owner)
    }

    /// A secret's revisions with their content, the latest last. This method is for the operator,
    /// and checks no access rights. A unit reads secrets through its
    /// [context](crate::fleet::HookContext).
    pub fn secret_revisions<'v>(
        &'v self,
        id: &SecretId,
    ) -> impl DoubleEndedIterator<Item = &'v SecretRevision> + use<'v> {
        owned_by::<SecretRevision, _, _>(self, id).map(Row::as_ref)
    }

    pub(in crate::fleet) fn secret_revision(
        &self,
        secret: SecretId,
        revision: u64,
    ) -> Result<&Row<SecretRevision>, SecretError> {
        (self.peek(&(secret, revision))).ok_or(SecretError::UnknownRevision { secret, revision })
    }
}
