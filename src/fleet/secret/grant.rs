//! Who may read a secret.

use serde::{Deserialize, Serialize};

use super::{Secret, SecretError, SecretId, SecretOwner, Tracker};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::{ApplicationName, RelationId, UnitId};
use crate::rows::{owned_by, tables};
use crate::store::{Index, Record, Row, View};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum Grantee {
    Application(ApplicationName),
    Unit(UnitId),
}

impl Grantee {
    pub(super) fn application(&self) -> &ApplicationName {
        match self {
            Self::Application(name) => name,
            Self::Unit(unit) => unit.application(),
        }
    }
}

/// A right to read a secret. A grant ends with its relation. Only the grants of a model's secret
/// have no relation.
#[derive(PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Grant {
    pub(in crate::fleet) secret: SecretId,
    pub(in crate::fleet) to: Grantee,
    pub(in crate::fleet) relation: Option<RelationId>,
}

tables! {
    Grant in "orchstate.secret_grants" by (SecretId, (Grantee, Option<RelationId>))
        = |grant| (grant.secret, (grant.to.clone(), grant.relation)), BY_GRANTEE, BY_RELATION;
}

impl Grant {
    const BY_GRANTEE: Index<Self, Grantee> = Index::new("grantee", |grant| grant.to.clone());

    const BY_RELATION: Index<Self, RelationId> =
        Index::optional("relation", |grant| grant.relation);
}

impl View {
    /// Returns a secret if the unit may read it. Every read by a unit passes this check.
    pub(in crate::fleet) fn readable_secret(
        &self,
        unit: &UnitId,
        id: SecretId,
    ) -> Result<&Row<Secret>, SecretError> {
        let is_granted = |to: Grantee| {
            let grants = (id, (to.clone(), None))..=(id, (to, Some(RelationId(u64::MAX))));
            self.key_entries::<Grant>(&grants).next().is_some()
        };
        let is_readable = |secret: &&Row<Secret>| {
            SecretOwner::readable_by(unit).contains(&secret.owner)
                || is_granted(Grantee::Application(unit.application().clone()))
                || is_granted(Grantee::Unit(unit.clone()))
        };
        (self.peek(&id).filter(is_readable)).ok_or(SecretError::NotFound { secret: id })
    }
}

impl Cascade<'_, '_> {
    /// Revokes the grants of a secret for which `is_meant` returns true.
    pub(super) fn revoke(
        &mut self,
        id: SecretId,
        is_meant: impl Fn(&Grant) -> bool,
    ) -> Result<(), Error> {
        self.drop_grants(cloned_rows(
            owned_by::<Grant, _, _>(self, &id).filter(|grant| is_meant(grant)),
        ))
    }

    /// Erases grants, and the trackers of the units that lose their right to read. Such a unit gets
    /// no more hooks for the secret, and keeps no revision in use.
    fn drop_grants(&mut self, grants: Vec<Row<Grant>>) -> Result<(), Error> {
        for grant in grants {
            self.erase::<Grant>(&grant.key())?;
            let (first, last) = match &grant.to {
                Grantee::Unit(unit) => (unit.clone(), unit.clone()),
                Grantee::Application(name) => (UnitId::new(name, 0), UnitId::new(name, u64::MAX)),
            };
            let trackers =
                self.key_entries::<Tracker>(&((grant.secret, first)..=(grant.secret, last)));
            let barred = (trackers.map(|(_, tracker)| tracker))
                .filter(|tracker| self.readable_secret(&tracker.unit, tracker.secret).is_err());
            (cloned_rows(barred).iter()).try_for_each(|tracker| self.drop_tracker(tracker))?;
        }
        Ok(())
    }

    pub(in crate::fleet) fn drop_grants_in(&mut self, relation: RelationId) -> Result<(), Error> {
        self.drop_grants(cloned_rows(self.lookup(Grant::BY_RELATION, &relation)))
    }

    /// Erases the secrets, trackers and grants of a unit or an application that is being removed.
    pub(in crate::fleet) fn forget_secrets_of(&mut self, party: Grantee) -> Result<(), Error> {
        if self.count::<Secret>() == 0 {
            return Ok(());
        }
        self.remove_secrets_of(&match party.clone() {
            Grantee::Application(name) => SecretOwner::Application(name),
            Grantee::Unit(unit) => SecretOwner::Unit(unit),
        })?;
        if let Grantee::Unit(unit) = &party {
            (cloned_rows(self.lookup(Tracker::BY_UNIT, unit)).iter())
                .try_for_each(|tracker| self.drop_tracker(tracker))?;
        }
        self.drop_grants(cloned_rows(self.lookup(Grant::BY_GRANTEE, &party)))
    }
}
