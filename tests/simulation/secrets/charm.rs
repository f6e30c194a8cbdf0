//! What a hook does with secrets through its context. The model judges each call as it is made.

use orchstate::fleet::{HookContext, SecretId, SecretOwner, Tool};
use orchstate::testing::{check_no_secret, pick};
use orchstate::{Hook, HookKind, Transaction, UnitId};

use super::super::history::{Reading, SecretCall};
use super::super::model::remote;
use super::super::must;
use super::super::tally::{Excuse::*, Seen, Situation::*};
use super::model::{Edit, Editor, Grant, Model};
use super::{KEY, MAX_SECRETS, Secrets, spec};

/// A hook that has made its calls, and has yet to be reported.
pub struct Session {
    pub context: HookContext,
    pub edits: Vec<(SecretId, Edit)>,
}

impl Secrets {
    /// The calls of a charm that shares a secret with whoever joins it, and reads those of others.
    pub fn habit(&self, hook: &Hook) -> Vec<SecretCall> {
        let secrets = || (0..).zip(&self.model.secrets);
        let place = || secrets().find(|(_, (id, _))| Some(*id) == hook.kind().secret());
        let own = secrets().filter(|(_, (_, secret))| secret.is_own(hook.unit()));
        // The count of contents so far stands in for a die.
        let die = (self.contents % 60) as u8;
        let read = |secret, how| SecretCall::Read { secret, how };
        match hook.kind() {
            HookKind::Start => vec![SecretCall::Add { for_unit: true }],
            HookKind::LeaderElected => vec![SecretCall::Add { for_unit: false }],
            HookKind::Joined { .. } => Vec::from_iter(own.take(1).flat_map(|(secret, _)| {
                let (relation, unit) = (die, die.is_multiple_of(3).then_some(die));
                [
                    SecretCall::Grant {
                        secret,
                        relation,
                        unit,
                    },
                    SecretCall::Set { secret },
                ]
            })),
            HookKind::Changed { .. } | HookKind::ConfigChanged => {
                Vec::from_iter(secrets().map(|(secret, _)| read(secret, Reading::Tracked)))
            }
            HookKind::SecretChanged { .. } => {
                let how = [
                    Reading::Refresh,
                    Reading::Refresh,
                    Reading::Peek,
                    Reading::Tracked,
                ][usize::from(die % 4)];
                Vec::from_iter(place().map(|(secret, _)| read(secret, how)))
            }
            HookKind::SecretRemove { .. } if die.is_multiple_of(2) => {
                let revision = Some(0);
                Vec::from_iter(place().map(|(secret, _)| SecretCall::Remove { secret, revision }))
            }
            _ => Vec::new(),
        }
    }

    /// Makes one call of a hook's, and keeps its edit if the engine must accept it.
    pub fn call(
        &mut self,
        tx: &mut Transaction<'_>,
        (session, editor): (&mut Session, &Editor<'_>),
        call: SecretCall,
        seen: &mut Seen,
    ) {
        let unit = session.context.hook().unit().clone();
        // No commit comes between a hook's calls, so its earlier edits still fit.
        let rehearsed = self.model.edited(editor, &session.edits).unwrap();
        let planned = self.plan(tx, &rehearsed, &unit, call);
        let Some((id, tool, edit)) = seen.needs(planned, SecretCallHadNoTarget) else {
            return;
        };
        let result = tx.use_tool(&mut session.context, tool.clone());
        let error = result.as_ref().err().map(ToString::to_string);
        must(check_no_secret(&format!("{tool:?} {result:?} {error:?}")));
        let reply = result.ok();
        let text = reply.as_ref().and_then(|reply| reply.value().as_str());
        let edit = match (call, id, edit) {
            (SecretCall::Read { how, .. }, Some(id), _) => self
                .judge_read(&rehearsed, (&unit, id, how), text, seen)
                .map(|edit| (id, edit)),
            (_, _, Some(edit)) => {
                let id = id.or_else(|| text?.parse().ok());
                let is_allowed = match (&edit, id) {
                    (Edit::Add(owner, _), _) => editor.manages(owner),
                    (_, id) => rehearsed
                        .edited(editor, &[(id.unwrap(), edit.clone())])
                        .is_some(),
                };
                assert_eq!(
                    reply.is_some(),
                    is_allowed,
                    "{unit} calls {call:?}: {error:?}"
                );
                seen.note_if(!is_allowed, SecretEditRefused);
                id.filter(|_| is_allowed).zip(Some(edit))
            }
            _ => None,
        };
        session.edits.extend(edit);
    }

    /// Picks a call's secret, and gives the tool and the edit that the call stands for.
    fn plan(
        &mut self,
        tx: &Transaction<'_>,
        model: &Model,
        unit: &UnitId,
        call: SecretCall,
    ) -> Option<(Option<SecretId>, Tool, Option<Edit>)> {
        let picked = |n: u8| pick(model.secrets.keys(), n).copied();
        let (secret, tool, edit) = match call {
            SecretCall::Add { for_unit } => {
                (model.secrets.len() < MAX_SECRETS).then_some(())?;
                let owner = match for_unit {
                    true => SecretOwner::Unit(unit.clone()),
                    false => SecretOwner::Application(unit.application().clone()),
                };
                let content = self.new_content();
                let tool = Tool::SecretAdd {
                    spec: spec(&content),
                    for_unit,
                };
                return Some((None, tool, Some(Edit::Add(owner, content))));
            }
            SecretCall::Read { secret, how } => {
                let secret = picked(secret);
                let tool = Tool::SecretGet {
                    secret: Some(secret?),
                    label: None,
                    peek: how == Reading::Peek,
                    refresh: how == Reading::Refresh,
                    key: Some(KEY.into()),
                };
                return Some((secret, tool, None));
            }
            SecretCall::Set { secret } => {
                let (secret, content) = (picked(secret)?, self.new_content());
                (
                    secret,
                    Tool::SecretSet {
                        secret,
                        spec: spec(&content),
                    },
                    Edit::Set(content),
                )
            }
            SecretCall::Grant {
                secret,
                relation,
                unit: only,
            } => {
                let (secret, relation) = (
                    picked(secret)?,
                    pick(tx.relations_of(unit.application()), relation)?,
                );
                let application = remote(&tx.unit(unit).unwrap(), relation).clone();
                let unit = only
                    .and_then(|n| pick(tx.units_of(&application), n))
                    .map(|row| row.id().clone());
                let relation = Some(*relation.id());
                let tool = Tool::SecretGrant {
                    secret,
                    relation,
                    unit: unit.clone(),
                };
                (
                    secret,
                    tool,
                    Edit::Grant(Grant {
                        application,
                        unit,
                        relation,
                    }),
                )
            }
            SecretCall::Revoke { secret, grant } => {
                let secret = picked(secret)?;
                let application = pick(&model.secrets[&secret].grants, grant)?
                    .application
                    .clone();
                let tool = Tool::SecretRevoke {
                    secret,
                    relation: None,
                    application: Some(application.clone()),
                    unit: None,
                };
                (secret, tool, Edit::Revoke(application))
            }
            SecretCall::Remove { secret, revision } => {
                let secret = picked(secret)?;
                let revision = super::old_revision(&model.secrets[&secret], revision)?;
                (
                    secret,
                    Tool::SecretRemove { secret, revision },
                    Edit::Remove(revision),
                )
            }
        };
        Some((Some(secret), tool, Some(edit)))
    }

    /// A unit reads only what it was granted, and gets the revision that it tracks. Gives the edit if that moves.
    fn judge_read(
        &self,
        rehearsed: &Model,
        (unit, id, how): (&UnitId, SecretId, Reading),
        content: Option<&str>,
        seen: &mut Seen,
    ) -> Option<Edit> {
        let (secret, committed) = (&rehearsed.secrets[&id], self.model.secrets.get(&id));
        if !secret.may_read(unit) {
            assert_eq!(content, None, "{unit} reads {id} without a grant");
            seen.note(UngrantedReadRefused);
            return None;
        }
        let tracked = secret.readers.get(unit).map(|reader| reader.revision);
        // A first read does not show the hook's own update.
        let first = committed
            .map(|secret| secret.latest())
            .filter(|number| secret.revisions.contains_key(number));
        let revision = tracked
            .or(first)
            .filter(|_| how != Reading::Refresh)
            .unwrap_or(secret.latest());
        let shown = if how == Reading::Peek {
            secret.latest()
        } else {
            revision
        };
        assert_eq!(
            content,
            Some(&*secret.revisions[&shown]),
            "{unit} should get revision {shown} of {id}"
        );
        seen.note_if(!secret.is_own(unit), GrantedSecretRead);
        seen.note_if(secret.owner == SecretOwner::Model, OperatorsSecretRead);
        seen.note_if(shown < secret.latest(), OlderRevisionRead);
        let is_committed = committed.is_some_and(|secret| secret.revisions.contains_key(&revision));
        (tracked != Some(revision)).then_some(Edit::Track(is_committed.then_some(revision)))
    }
}
