//! The changes that a hook makes to secrets, and the checks of its unit's right to make them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::revisions::Revised;
use super::{Grant, Grantee, Secret, SecretError, SecretId, SecretOwner, SecretSpec};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::{ApplicationName, FleetError, Hook, HookKind, RelationId, UnitId};
use crate::store::{Row, Transaction};

/// One change that a hook makes to a secret. The hook's context rehearses each edit when the tool
/// is called, and the report commits them all.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum SecretEdit {
    Add {
        secret: SecretId,
        for_unit: bool,
        spec: SecretSpec,
    },
    Set {
        secret: SecretId,
        spec: SecretSpec,
    },
    Remove {
        secret: SecretId,
        revision: Option<u64>,
    },
    Grant {
        secret: SecretId,
        relation: RelationId,
        unit: Option<UnitId>,
    },
    /// Revokes each grant that matches all the given fields.
    Revoke {
        secret: SecretId,
        relation: Option<RelationId>,
        application: Option<ApplicationName>,
        unit: Option<UnitId>,
    },
    /// Records that the unit has read a revision. `revision` is `None` if the hook itself made the
    /// revision, which has no number yet.
    Track {
        secret: SecretId,
        revision: Option<u64>,
        label: Option<String>,
    },
}

/// The most edits in one hook.
pub(super) const MAX_EDITS: usize = 4096;

impl SecretEdit {
    /// The secret that the edit is for, and any label that the edit gives.
    pub(in crate::fleet) fn subject(&self) -> (SecretId, Option<&str>) {
        match self {
            Self::Add { secret, spec, .. } | Self::Set { secret, spec } => {
                (*secret, spec.label.as_deref())
            }
            Self::Track { secret, label, .. } => (*secret, label.as_deref()),
            Self::Remove { secret, .. }
            | Self::Grant { secret, .. }
            | Self::Revoke { secret, .. } => (*secret, None),
        }
    }
}

impl Transaction<'_> {
    /// Returns a secret if the unit may change it. Every change by a unit passes this check.
    pub(in crate::fleet) fn managed_secret(
        &self,
        unit: &UnitId,
        id: SecretId,
    ) -> Result<Row<Secret>, Error> {
        let secret = self.readable_secret(unit, id)?.clone();
        match &secret.owner {
            SecretOwner::Unit(owner) if owner == unit => {}
            SecretOwner::Application(name) if name == unit.application() => {
                self.require_leader("manage the application's secrets", unit)?;
            }
            owner => {
                return Err(SecretError::NotOwner {
                    secret: id,
                    owner: owner.clone(),
                }
                .into());
            }
        }
        Ok(secret)
    }
}

impl Cascade<'_, '_> {
    /// Applies a hook's edits in order. An expiry goes to the revision that is the latest once they
    /// are all applied, so it does not matter whether it was set before or after the content.
    pub(in crate::fleet) fn edit_secrets(
        &mut self,
        hook: &Hook,
        edits: &[SecretEdit],
    ) -> Result<(), Error> {
        let (unit, mut revised) = (hook.unit(), Revised::new());
        if edits.len() > MAX_EDITS {
            let (unit, limit) = (unit.clone(), MAX_EDITS);
            return Err(SecretError::TooManyChanges { unit, limit }.into());
        }
        let mut expiries = BTreeMap::new();
        for edit in edits {
            match edit {
                SecretEdit::Add { secret, spec, .. } | SecretEdit::Set { secret, spec } => {
                    expiries.extend(spec.expires.map(|time| (*secret, time)));
                }
                SecretEdit::Remove { secret, revision } => {
                    let latest = self.peek::<Secret>(secret).map(|secret| secret.latest);
                    if revision.is_none() || *revision == latest {
                        expiries.remove(secret);
                    }
                }
                _ => {}
            }
            self.edit_secret(unit, edit, &mut revised)?;
        }
        for (secret, time) in expiries {
            self.set_expiry(&*self.secret(&secret)?, time)?;
        }
        if edits
            .iter()
            .any(|edit| matches!(edit, SecretEdit::Add { .. }))
        {
            (SecretOwner::readable_by(unit).into_iter())
                .try_for_each(|owner| self.check_secret_count(owner))?;
        }
        match *hook.kind() {
            HookKind::SecretRotate { secret } if revised.contains(&secret) => {
                self.finish_rotation(secret)
            }
            _ => Ok(()),
        }
    }

    fn edit_secret(
        &mut self,
        unit: &UnitId,
        edit: &SecretEdit,
        revised: &mut Revised,
    ) -> Result<(), Error> {
        match edit {
            SecretEdit::Add {
                secret,
                for_unit,
                spec,
            } => {
                let [own, shared] = SecretOwner::readable_by(unit);
                if !for_unit {
                    self.require_leader("add a secret for the application", unit)?;
                }
                self.create_secret(*secret, if *for_unit { own } else { shared }, spec, revised)
            }
            SecretEdit::Set { secret, spec } => {
                self.managed_secret(unit, *secret)?;
                self.change_secret(*secret, spec, revised)
            }
            SecretEdit::Remove { secret, revision } => {
                let secret = self.managed_secret(unit, *secret)?;
                if revision.is_none_or(|number| number == secret.latest) {
                    revised.remove(&secret.id);
                }
                self.remove_revisions(&secret, *revision)
            }
            SecretEdit::Grant {
                secret,
                relation,
                unit: to,
            } => {
                self.managed_secret(unit, *secret)?;
                self.grant_in_relation(unit, *secret, *relation, to.as_ref())
            }
            SecretEdit::Revoke {
                secret,
                relation,
                application,
                unit: from,
            } => {
                self.managed_secret(unit, *secret)?;
                self.revoke(*secret, |grant| {
                    relation.is_none_or(|id| grant.relation == Some(id))
                        && (application.as_ref()).is_none_or(|name| grant.to.application() == name)
                        && (from.clone()).is_none_or(|unit| grant.to == Grantee::Unit(unit))
                })
            }
            SecretEdit::Track {
                secret,
                revision,
                label,
            } => self.track(unit, *secret, *revision, label.as_deref()),
        }
    }

    fn grant_in_relation(
        &mut self,
        owner: &UnitId,
        secret: SecretId,
        relation: RelationId,
        unit: Option<&UnitId>,
    ) -> Result<(), Error> {
        let remote = self.entered_member(owner, relation)?.remote.clone();
        let to = match unit {
            None => Grantee::Application(remote),
            Some(unit) if *unit.application() != remote => {
                let application = unit.application().clone();
                return Err(FleetError::NotRelated {
                    application,
                    relation,
                }
                .into());
            }
            // Ignore a grant to a removed unit, since a hook about that unit may still be running.
            Some(unit) => match self.unit_unless_removed(unit)? {
                Some(_) => Grantee::Unit(unit.clone()),
                None => return Ok(()),
            },
        };
        self.write(Grant {
            secret,
            to,
            relation: Some(relation),
        })
    }
}
