//! The model's secrets, which the operator owns.

use super::revisions::Revised;
use super::{Grant, Grantee, Rotation, Secret, SecretError, SecretId, SecretOwner, SecretSpec};
use crate::Error;
use crate::fleet::ApplicationName;
use crate::store::{Row, Transaction};
use crate::text::in_run;

const COUNTER: &str = "orchstate.secrets";

/// # Secrets
impl Transaction<'_> {
    /// Adds a secret that belongs to the model. To hand it to a charm, [grant](Self::grant_secret)
    /// it, and give its id as the value of an option of type `secret`.
    ///
    /// # Errors
    ///
    /// A [`SecretError`] for content that is missing, unfit or over 1 MiB, a label that is taken,
    /// an expiry or a rotation, or if the model has 1,000 secrets.
    pub fn add_secret(&mut self, spec: SecretSpec) -> Result<SecretId, Error> {
        check_unscheduled(&spec)?;
        self.cascade(|tx| {
            let id = SecretId::derived_from(in_run(tx.issue(COUNTER)?, tx.run()));
            tx.create_secret(id, SecretOwner::Model, &spec, &mut Revised::new())?;
            tx.check_secret_count(SecretOwner::Model).map(|()| id)
        })
    }

    /// Changes a model's secret. New content that differs from the latest revision makes a new
    /// revision, and each unit that has read the secret runs `secret-changed`.
    ///
    /// # Errors
    ///
    /// [`SecretError::NotFound`], [`SecretError::NotOwner`], and the errors of
    /// [`add_secret`](Self::add_secret).
    pub fn update_secret(&mut self, id: &SecretId, spec: SecretSpec) -> Result<(), Error> {
        self.require_model_secret(id)?;
        check_unscheduled(&spec)?;
        self.cascade(|tx| tx.change_secret(*id, &spec, &mut Revised::new()))
    }

    /// Removes one revision of a model's secret or, with `None`, all of them. Removing the last
    /// revision removes the secret. No hook runs.
    ///
    /// # Errors
    ///
    /// [`SecretError::NotFound`], [`SecretError::NotOwner`] and [`SecretError::UnknownRevision`].
    pub fn remove_secret(&mut self, id: &SecretId, revision: Option<u64>) -> Result<(), Error> {
        let secret = self.require_model_secret(id)?;
        self.cascade(|tx| tx.remove_revisions(&secret, revision))
    }

    /// Lets an application's units read a model's secret. Repeating the call changes nothing.
    ///
    /// # Errors
    ///
    /// [`SecretError::NotFound`], [`SecretError::NotOwner`], and
    /// [`FleetError::NotFound`](crate::FleetError::NotFound).
    pub fn grant_secret(
        &mut self,
        id: &SecretId,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        self.require_model_secret(id)?;
        self.application(application)?;
        let to = Grantee::Application(application.clone());
        self.write(Grant {
            secret: *id,
            to,
            relation: None,
        })
    }

    /// Revokes a [grant](Self::grant_secret). Repeating the call changes nothing.
    ///
    /// # Errors
    ///
    /// [`SecretError::NotFound`] and [`SecretError::NotOwner`].
    pub fn revoke_secret(
        &mut self,
        id: &SecretId,
        application: &ApplicationName,
    ) -> Result<(), Error> {
        self.require_model_secret(id)?;
        self.cascade(|tx| tx.revoke(*id, |grant| grant.to.application() == application))
    }

    fn require_model_secret(&self, id: &SecretId) -> Result<Row<Secret>, Error> {
        let secret = self.secret(id)?;
        match secret.owner.clone() {
            SecretOwner::Model => Ok(secret),
            owner => Err(SecretError::NotOwner { secret: *id, owner }.into()),
        }
    }
}

fn check_unscheduled(spec: &SecretSpec) -> Result<(), SecretError> {
    let is_scheduled =
        spec.expires.is_some() || spec.rotation.unwrap_or_default() != Rotation::Never;
    (!is_scheduled)
        .then_some(())
        .ok_or(SecretError::NoCharmToTell)
}
