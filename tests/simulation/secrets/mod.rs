//! The operator's secrets, and what must hold of all secrets after each commit and at rest.

mod charm;
mod model;

use orchstate::View;
use orchstate::fleet::{SecretId, SecretOwner, SecretSpec};
use orchstate::testing::{SECRET, check_no_secret, pick};

use super::history::SecretCall;
use super::host::{Failure, Host};
use super::must;
use super::tally::{Seen, Situation::*};
pub use charm::Session;
pub use model::{Edit, Editor, Model};
use model::{Grant, Secret};

/// The one key of every secret.
const KEY: &str = "password";
/// So few secrets that random calls often meet at one.
const MAX_SECRETS: usize = 4;

#[derive(Default)]
pub struct Secrets {
    pub model: Model,
    /// How many contents all histories have made up. No two are alike.
    contents: u64,
}

impl Secrets {
    /// The operator makes a call, also for secrets that are not the operator's. A grant's `relation` picks an application.
    pub fn operate(&mut self, host: &mut Host, call: SecretCall) -> Option<()> {
        let (view, content) = (host.view(), self.new_content());
        // Most calls are for the operator's own secrets.
        let picked = |n: u8| {
            let secrets = self
                .model
                .secrets
                .iter()
                .filter(|(_, secret)| n >= 50 || secret.owner == SecretOwner::Model);
            pick(secrets, n).map(|(id, secret)| (*id, secret))
        };
        let (id, edit) = match call {
            SecretCall::Add { .. } | SecretCall::Read { .. } => {
                (self.model.secrets.len() < MAX_SECRETS).then_some(())?;
                return self.add_for_everybody(host, content);
            }
            SecretCall::Set { secret } => (picked(secret)?.0, Edit::Set(content)),
            SecretCall::Grant {
                secret, relation, ..
            } => {
                let application = pick(view.applications(), relation)?.name().clone();
                (picked(secret)?.0, Edit::Grant(operators_grant(application)))
            }
            SecretCall::Revoke { secret, grant } => {
                let (id, secret) = picked(secret)?;
                (
                    id,
                    Edit::Revoke(pick(&secret.grants, grant)?.application.clone()),
                )
            }
            SecretCall::Remove { secret, revision } => {
                let (id, secret) = picked(secret)?;
                (id, Edit::Remove(old_revision(secret, revision)?))
            }
        };
        self.edit_as_operator(host, id, edit)
    }

    /// The others go with their owners.
    pub fn remove_the_operators(&mut self, host: &mut Host) {
        for (id, secret) in self.model.secrets.clone() {
            if secret.owner == SecretOwner::Model {
                self.edit_as_operator(host, id, Edit::Remove(None));
            }
        }
    }

    /// Takes the model that a commit has led to.
    pub fn adopt(&mut self, edited: Model, seen: &mut Seen) {
        for (id, new) in &edited.secrets {
            let old = self
                .model
                .secrets
                .get(id)
                .into_iter()
                .flat_map(|old| &old.readers);
            for (unit, reader) in old {
                seen.note_if(!new.readers.contains_key(unit), ReaderLostItsGrant);
                seen.note_if(
                    !new.revisions.contains_key(&reader.revision),
                    TrackedRevisionRemoved,
                );
            }
        }
        self.model = edited;
    }

    /// The state has exactly the secrets and the contents that acknowledged commits have left.
    pub fn check(&mut self, view: &View) {
        self.model.prune(view);
        let ids = || view.secrets().map(|row| row.id());
        assert!(
            ids().eq(self.model.secrets.keys()),
            "the secrets are {:?}",
            Vec::from_iter(ids())
        );
        for (row, secret) in view.secrets().zip(self.model.secrets.values()) {
            assert_eq!(
                (row.owner(), row.latest_revision()),
                (&secret.owner, secret.latest())
            );
            let stored = view.secret_revisions(row.id());
            let stored = stored.map(|revision| (revision.number(), revision.content().get(KEY)));
            let expected = secret
                .revisions
                .iter()
                .map(|(number, content)| (*number, Some(&**content)));
            assert!(stored.eq(expected), "{} has other content", row.id());
        }
    }

    /// Every reader has been told of the latest revision, and no row shows content.
    pub fn check_at_rest(&self, view: &View) {
        for (id, secret) in &self.model.secrets {
            for (unit, reader) in &secret.readers {
                assert_eq!(reader.told, secret.latest(), "{unit} was not told of {id}");
            }
            let revisions = Vec::from_iter(view.secret_revisions(id));
            must(check_no_secret(&format!(
                "{:?} {revisions:?}",
                view.secret(id)
            )));
        }
    }

    /// Adds a secret that every principal application may read.
    fn add_for_everybody(&mut self, host: &mut Host, content: String) -> Option<()> {
        let view = host.view();
        let names = || {
            view.applications()
                .filter(|row| !row.is_subordinate())
                .map(|row| row.name())
        };
        let id = host.must(|tx| {
            let id = tx.add_secret(spec(&content))?;
            names()
                .try_for_each(|name| tx.grant_secret(&id, name))
                .map(|()| id)
        })?;
        let mut edits = vec![(id, Edit::Add(SecretOwner::Model, content))];
        edits.extend(names().map(|name| (id, Edit::Grant(operators_grant(name.clone())))));
        self.model = self.model.edited(&Editor::Operator, &edits).unwrap();
        Some(())
    }

    fn edit_as_operator(&mut self, host: &mut Host, id: SecretId, edit: Edit) -> Option<()> {
        let result = host.commit(|tx| match &edit {
            Edit::Set(content) => tx.update_secret(&id, spec(content)),
            Edit::Grant(grant) => tx.grant_secret(&id, &grant.application),
            Edit::Revoke(application) => tx.revoke_secret(&id, application),
            Edit::Remove(revision) => tx.remove_secret(&id, *revision),
            Edit::Add(..) | Edit::Track(_) => unreachable!("no call plans that for the operator"),
        });
        let edited = self.model.edited(&Editor::Operator, &[(id, edit)]);
        assert_eq!(
            matches!(result, Err(Failure::Refused(_))),
            edited.is_none(),
            "{result:?}"
        );
        result.ok()?;
        self.adopt(edited?, &mut host.seen);
        Some(())
    }

    fn new_content(&mut self) -> String {
        self.contents += 1;
        format!("{SECRET}-{}", self.contents)
    }
}

fn spec(content: &str) -> SecretSpec {
    SecretSpec::new().content([(KEY, content)])
}

fn operators_grant(application: orchstate::ApplicationName) -> Grant {
    Grant {
        application,
        unit: None,
        relation: None,
    }
}

/// What a call is to remove: a revision before the latest or, for `None`, the whole secret.
fn old_revision(secret: &Secret, n: Option<u8>) -> Option<Option<u64>> {
    let old = secret
        .revisions
        .keys()
        .filter(|number| **number != secret.latest());
    n.map_or(Some(None), |n| pick(old, n).copied().map(Some))
}
