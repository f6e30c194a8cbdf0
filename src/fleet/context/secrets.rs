//! The tools for secrets.
//!
//! Each call is a rehearsal: it applies the hook's earlier edits that can affect it, does its own
//! work on the result, and rolls everything back. So the same code checks a call and the hook's
//! final report.

use serde_json::{Value, json};

use super::reply::texts;
use super::{HookContext, ToolError};
use crate::Error;
use crate::fleet::secret::{SecretEdit, Tracker};
use crate::fleet::{
    ApplicationName, RelationId, Rotation, Secret, SecretError, SecretId, SecretOwner, SecretSpec,
    UnitId,
};
use crate::store::{Transaction, View};
use crate::text::cut;

impl HookContext {
    /// Runs `read` on a state with the hook's edits applied, and rolls them back. `about` names the
    /// secret and the label that `read` looks at.
    fn rehearse<T>(
        &self,
        tx: &mut Transaction<'_>,
        about: (Option<SecretId>, Option<&str>),
        read: impl FnOnce(&Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.rehearse_edits(tx, &self.edits_to_rehearse(tx, about, None), read)
    }

    /// The edits so far that can affect the secret or the label in `about`, followed by `next`.
    fn edits_to_rehearse(
        &self,
        view: &View,
        about: (Option<SecretId>, Option<&str>),
        next: Option<&SecretEdit>,
    ) -> Vec<SecretEdit> {
        let (index, unit, all) = (&self.edit_index, self.unit(), &self.outcome.secrets);
        let mut edits = match index.may_exceed_limit(view, unit, all, next) {
            true => all.clone(),
            false => index.edits_affecting(view, unit, all, about),
        };
        edits.extend(next.cloned());
        edits
    }

    fn rehearse_edits<T>(
        &self,
        tx: &mut Transaction<'_>,
        edits: &[SecretEdit],
        read: impl FnOnce(&Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let undone = tx.atomically(|tx| {
            let edited = tx.cascade(|tx| tx.edit_secrets(&self.hook, edits));
            Err::<std::convert::Infallible, _>(edited.and_then(|()| read(tx)))
        });
        let Err(result) = undone;
        result
    }

    /// Checks an edit, and adds it to the hook's outcome if it is valid.
    fn edit(&mut self, tx: &mut Transaction<'_>, edit: SecretEdit) -> Result<(), Error> {
        let (secret, label) = edit.subject();
        let edits = self.edits_to_rehearse(tx, (Some(secret), label), Some(&edit));
        self.rehearse_edits(tx, &edits, |_| Ok(()))?;
        self.edit_index.insert(self.outcome.secrets.len(), &edit);
        self.outcome.secrets.push(edit);
        Ok(())
    }

    fn find(
        &self,
        view: &View,
        id: Option<SecretId>,
        label: Option<&str>,
    ) -> Result<SecretId, SecretError> {
        let label = label.unwrap_or_default();
        let labelled = || view.labelled_by(&SecretOwner::Unit(self.unit().clone()), label);
        (id.or_else(labelled)).ok_or_else(|| SecretError::UnknownLabel {
            label: cut(label, 255).into(),
        })
    }

    pub(super) fn add_secret(
        &mut self,
        tx: &mut Transaction<'_>,
        spec: SecretSpec,
        for_unit: bool,
    ) -> Result<Value, Error> {
        let secret = SecretId::derived_from(format_args!(
            "{} {}",
            self.hook.id(),
            self.outcome.secrets.len()
        ));
        self.edit(
            tx,
            SecretEdit::Add {
                secret,
                for_unit,
                spec,
            },
        )?;
        Ok(secret.to_string().into())
    }

    pub(super) fn set_secret(
        &mut self,
        tx: &mut Transaction<'_>,
        secret: SecretId,
        spec: SecretSpec,
    ) -> Result<(), Error> {
        self.edit(tx, SecretEdit::Set { secret, spec })
    }

    pub(super) fn remove_secret(
        &mut self,
        tx: &mut Transaction<'_>,
        secret: SecretId,
        revision: Option<u64>,
    ) -> Result<(), Error> {
        self.edit(tx, SecretEdit::Remove { secret, revision })
    }

    pub(super) fn grant_secret(
        &mut self,
        tx: &mut Transaction<'_>,
        secret: SecretId,
        relation: Option<RelationId>,
        unit: Option<UnitId>,
    ) -> Result<(), Error> {
        let relation = self.member(tx, relation)?.relation;
        self.edit(
            tx,
            SecretEdit::Grant {
                secret,
                relation,
                unit,
            },
        )
    }

    pub(super) fn revoke_secret(
        &mut self,
        tx: &mut Transaction<'_>,
        secret: SecretId,
        mut relation: Option<RelationId>,
        (application, unit): (Option<ApplicationName>, Option<UnitId>),
    ) -> Result<(), Error> {
        if relation.is_none() && application.is_none() && unit.is_none() {
            relation = Some(*self.hook.kind().relation().ok_or(ToolError::NoRelation)?);
        }
        self.edit(
            tx,
            SecretEdit::Revoke {
                secret,
                relation,
                application,
                unit,
            },
        )
    }

    pub(super) fn read_secret(
        &mut self,
        tx: &mut Transaction<'_>,
        (id, label): (Option<SecretId>, Option<String>),
        (peek, refresh): (bool, bool),
        key: Option<String>,
    ) -> Result<Value, Error> {
        let unit = self.unit();
        let secret = id.map_or_else(
            || {
                self.rehearse(tx, (None, label.as_deref()), |tx| {
                    Ok(self.find(tx, None, label.as_deref())?)
                })
            },
            Ok,
        )?;
        let committed = tx
            .peek::<Secret>(&secret)
            .map(|stored| stored.latest_revision());
        let (content, newly_tracked) =
            self.rehearse(tx, (Some(secret), label.as_deref()), |tx| {
                let latest = tx.readable_secret(unit, secret)?.latest_revision();
                let tracked = tx
                    .peek::<Tracker>(&(secret, unit.clone()))
                    .map(|tracker| tracker.revision);
                // A first read shows the committed revision rather than the hook's own update,
                // unless the hook has removed that revision.
                let first = committed.filter(|number| tx.secret_revision(secret, *number).is_ok());
                let revision = tracked.or(first).filter(|_| !refresh).unwrap_or(latest);
                let shown = tx.secret_revision(secret, if peek { latest } else { revision })?;
                let is_labelled =
                    label.is_none() || self.find(tx, None, label.as_deref()) == Ok(secret);
                let is_new = tracked != Some(revision) || !is_labelled;
                Ok((shown.content().clone(), is_new.then_some(revision)))
            })?;
        if let Some(number) = newly_tracked {
            let revision = tx.secret_revision(secret, number).is_ok().then_some(number);
            self.edit(
                tx,
                SecretEdit::Track {
                    secret,
                    revision,
                    label,
                },
            )?;
        }
        Ok(texts(content.iter(), key.as_deref()))
    }

    pub(super) fn describe_secret(
        &self,
        tx: &mut Transaction<'_>,
        id: Option<SecretId>,
        label: Option<String>,
    ) -> Result<Value, Error> {
        self.rehearse(tx, (id, label.as_deref()), |tx| {
            // Charms use this tool to learn whether they manage a secret, so any other secret is
            // "not found".
            let secret = self.find(tx, id, label.as_deref())?;
            let secret = (tx.managed_secret(self.unit(), secret))
                .map_err(|_| SecretError::NotFound { secret })?;
            let latest = tx.secret_revision(*secret.id(), secret.latest_revision())?;
            let is_units = matches!(secret.owner(), SecretOwner::Unit(_));
            let description = json!({
                "revision": latest.number(),
                "owner": if is_units { "unit" } else { "application" },
                "label": secret.label(),
                "description": Some(secret.description()).filter(|text| !text.is_empty()),
                "expiry": latest.expires(),
                "rotation": Some(secret.rotation()).filter(|rotation| *rotation != Rotation::Never),
                "rotates": secret.next_rotation(),
            });
            Ok(Value::from_iter([(secret.id().to_string(), description)]))
        })
    }

    pub(super) fn secret_ids(&self, tx: &mut Transaction<'_>) -> Result<Value, Error> {
        self.rehearse_edits(tx, &self.outcome.secrets, |tx| {
            let owners = SecretOwner::readable_by(self.unit()).into_iter();
            let managed = owners.take(1 + usize::from(tx.leads(self.unit())));
            let secrets = managed.flat_map(|owner| tx.secrets_of(&owner));
            Ok(secrets.map(|secret| secret.id().to_string()).collect())
        })
    }
}
