//! Makes a hook's calls of tools, and holds each reply against the model.

use std::collections::BTreeMap;
use std::time::Duration;

use orchstate::fleet::{Rotation, SecretId, SecretOwner, SecretSpec, Tool};
use orchstate::{HookKind, UnitId};
use serde_json::Value;

use crate::judge::assert_hidden;
use crate::run::{Run, pick};
use crate::secrets::{Change, Edit, Grant, Made, Secrets, Verdict, leads, manages};
use crate::steps::{Call, Verb};

const LABELS: [&str; 3] = ["one", "two", "three"];

/// What a hook has written, and will commit if it succeeds.
#[derive(Debug, Default)]
pub struct Writes {
    pub edits: Vec<(SecretId, Edit)>,
    pub leader_value: Option<String>,
    /// Whether it has written its application's settings in a relation.
    pub announces: bool,
    /// Whether each port that it has named is to be open.
    pub ports: BTreeMap<String, bool>,
    pub version: Option<String>,
    pub result: Option<String>,
    pub fails: bool,
}

impl Run {
    pub fn call(&mut self, unit: &UnitId, call: Call) {
        match call.0 {
            Verb::Add | Verb::Set | Verb::Grant | Verb::Revoke | Verb::Remove => {
                _ = self.change_secret(unit, call);
            }
            Verb::Get | Verb::Peek | Verb::Refresh | Verb::Label | Verb::GetByLabel => {
                _ = self.read_secret(unit, call);
            }
            Verb::ActionSet | Verb::ActionFail | Verb::ActionLog => {
                self.write_to_task(unit, call.0)
            }
            _ => _ = self.write(unit, call),
        }
    }

    fn writes(&mut self, unit: &UnitId) -> &mut Writes {
        &mut self.running.get_mut(unit).unwrap().writes
    }

    fn serve(&mut self, unit: &UnitId, tool: Tool, verdict: Verdict) -> Option<Value> {
        assert_hidden(&format!("{tool:?}"));
        self.trail.push(format!(
            "  {unit} {}",
            serde_json::to_string(&tool).unwrap()
        ));
        let mut context = self.running[unit].context.clone();
        let reply = self.attempt(|tx| tx.use_tool(&mut context, tool));
        assert_hidden(&format!("{context:?}"));
        self.running.get_mut(unit).unwrap().context = context;
        let wrong = if reply.is_some() {
            Verdict::Refuse
        } else {
            Verdict::Accept
        };
        assert_ne!(
            verdict, wrong,
            "a tool of {unit} was wrongly served or refused"
        );
        reply.map(|reply| reply.value().clone())
    }

    /// The secrets as a hook sees them, with its own edits. The verdict tells whether those edits still fit.
    fn draft(&self, unit: &UnitId) -> (Secrets, Made, Verdict) {
        let mut secrets = self.model.secrets.clone();
        let (verdict, made) = secrets.replay(&self.view(), unit, &self.running[unit].writes.edits);
        (secrets, made, verdict)
    }

    /// Mostly picks the hook's own secret or one that suits, and otherwise any.
    fn choose_secret(
        &self,
        unit: &UnitId,
        secrets: &Secrets,
        number: usize,
        suits: impl Fn(&crate::secrets::Secret) -> bool,
    ) -> Option<SecretId> {
        let own = self.running[unit]
            .hook
            .kind()
            .secret()
            .filter(|id| number % 7 > 2 && secrets.0.contains_key(id));
        let choices = secrets
            .0
            .iter()
            .filter(|(_, secret)| number.is_multiple_of(7) || suits(secret));
        own.copied().or(pick(choices.map(|(id, _)| *id), number))
    }

    fn change_secret(&mut self, unit: &UnitId, Call(verb, one, other): Call) -> Option<()> {
        let view = self.view();
        let (mut secrets, mut made, fit) = self.draft(unit);
        if fit == Verdict::Refuse {
            return None;
        }
        let mut change = Change {
            content: (verb == Verb::Add || !other.is_multiple_of(8)).then(|| self.mark()),
            label: LABELS[..2].get(other % 7).map(|label| label.to_string()),
            expires: other
                .is_multiple_of(5)
                .then(|| self.clock.now() + Duration::from_secs(200)),
            rotates: other.is_multiple_of(3),
        };
        if verb == Verb::Add {
            let for_unit = one.is_multiple_of(3);
            let owner = match for_unit {
                true => SecretOwner::Unit(unit.clone()),
                false => SecretOwner::Application(unit.application().clone()),
            };
            let (spec, edit) = (spec_of(&change), Edit::Add(owner, change));
            let placeholder = "00000000000000000000".parse().unwrap();
            let verdict = secrets.apply(&view, Some(unit), placeholder, &edit, &mut made);
            let id = self.serve(unit, Tool::SecretAdd { spec, for_unit }, verdict)?;
            let id = id.as_str().unwrap().parse().unwrap();
            assert!(!secrets.0.contains_key(&id), "{id} is given twice");
            self.writes(unit).edits.push((id, edit));
            return Some(());
        }
        let secret = self.choose_secret(unit, &secrets, one, |secret| {
            manages(&view, Some(unit), &secret.owner)
        })?;
        let record = &secrets.0[&secret];
        let relation = pick(view.entered_relations(unit).copied(), other);
        let remote = relation.map(|id| {
            let relation = view.relation(&id).unwrap();
            let mut names = view.applications().map(|application| application.name());
            let remote = names
                .find(|name| *name != unit.application() && relation.endpoint_of(name).is_some());
            remote.unwrap_or(unit.application()).clone()
        });
        let grantee = remote
            .as_ref()
            .filter(|_| other % 5 < 2)
            .and_then(|name| pick(view.units_of(name).map(|unit| unit.id().clone()), other / 5));
        let (tool, edit) = match verb {
            Verb::Set => {
                if other % 8 == 1 {
                    change.content = Some(record.revisions[&record.latest()].content.clone());
                }
                (
                    Tool::SecretSet {
                        secret,
                        spec: spec_of(&change),
                    },
                    Edit::Set(change),
                )
            }
            Verb::Grant => {
                let grant = Grant {
                    relation,
                    application: remote?,
                    unit: grantee.clone(),
                };
                (
                    Tool::SecretGrant {
                        secret,
                        relation,
                        unit: grantee,
                    },
                    Edit::Grant(grant),
                )
            }
            Verb::Revoke => {
                let relation = Some(relation?);
                (
                    Tool::SecretRevoke {
                        secret,
                        relation,
                        application: None,
                        unit: grantee.clone(),
                    },
                    Edit::Revoke(relation, grantee),
                )
            }
            _ => {
                let revision = pick(record.revisions.keys().copied(), other)
                    .filter(|_| !other.is_multiple_of(7));
                // The docs give no number to a revision before it commits.
                if revision.is_some() && made.get(&secret) == revision.as_ref() {
                    return None;
                }
                (
                    Tool::SecretRemove { secret, revision },
                    Edit::Remove(revision),
                )
            }
        };
        let verdict = secrets.apply(&view, Some(unit), secret, &edit, &mut made);
        self.serve(unit, tool, verdict)?;
        self.writes(unit).edits.push((secret, edit));
        Some(())
    }

    fn read_secret(&mut self, unit: &UnitId, Call(verb, one, other): Call) -> Option<()> {
        let (mut secrets, made, fit) = self.draft(unit);
        if fit == Verdict::Refuse {
            return None;
        }
        secrets.prune(&self.view());
        let label =
            matches!(verb, Verb::Label | Verb::GetByLabel).then(|| LABELS[other % 3].to_string());
        let (named, found) = match verb {
            Verb::GetByLabel => (None, secrets.find(unit, label.as_ref()?)),
            _ => {
                let id = self.choose_secret(unit, &secrets, one, |secret| secret.may_read(unit))?;
                (Some(id), Some(id))
            }
        };
        let (peek, refresh) = (verb == Verb::Peek, verb == Verb::Refresh);
        let tool = Tool::SecretGet {
            secret: named,
            label: label.clone(),
            peek,
            refresh,
            key: None,
        };
        let Some(id) = found.filter(|id| secrets.0[id].may_read(unit)) else {
            return self.serve(unit, tool, Verdict::Refuse).map(drop);
        };
        let (secret, own_update) = (&secrets.0[&id], made.get(&id).copied());
        if verb == Verb::Label && secret.is_own(unit) {
            return None;
        }
        let committed = secret
            .revisions
            .keys()
            .copied()
            .rfind(|number| Some(*number) != own_update);
        let tracked = secret.readers.get(unit).map(|reader| reader.revision);
        let tracks = if refresh {
            secret.latest()
        } else {
            tracked.or(committed).unwrap_or(secret.latest())
        };
        let expected = secret
            .revisions
            .get(&if peek { secret.latest() } else { tracks });
        let mut verdict = if expected.is_some() {
            Verdict::Accept
        } else {
            Verdict::Refuse
        };
        if let (Verb::Label, Some(label)) = (verb, &label) {
            if secrets
                .labelled_by(unit, label)
                .is_some_and(|holder| holder != id)
            {
                verdict = Verdict::Refuse;
            } else if secrets.find(unit, label).is_some_and(|holder| holder != id) {
                verdict = verdict.max(Verdict::Either);
            }
        }
        let reply = self.serve(unit, tool, verdict)?;
        assert_eq!(
            reply["password"],
            expected.unwrap().content,
            "{unit} read the wrong revision of {secret:?}"
        );
        if tracked != Some(tracks) {
            self.writes(unit).edits.push((
                id,
                Edit::Track(Some(tracks).filter(|_| own_update != Some(tracks))),
            ));
        }
        if verb == Verb::Label {
            self.writes(unit).edits.push((id, Edit::Label(label?)));
        }
        Some(())
    }

    fn write_to_task(&mut self, unit: &UnitId, verb: Verb) {
        let text = self.mark();
        let tool = match verb {
            Verb::ActionSet => Tool::ActionSet {
                values: [("out".into(), text.clone())].into(),
            },
            Verb::ActionFail => Tool::ActionFail {
                message: text.clone(),
            },
            _ => Tool::ActionLog {
                message: text.clone(),
            },
        };
        let HookKind::Task { task, .. } = self.running[unit].hook.kind().clone() else {
            self.serve(unit, tool, Verdict::Refuse);
            return;
        };
        self.serve(unit, tool, Verdict::Accept);
        let parameters = self
            .serve(unit, Tool::ActionGet { key: None }, Verdict::Accept)
            .unwrap();
        assert_eq!(parameters["mark"], self.model.tasks[&task].mark);
        match verb {
            Verb::ActionSet => self.writes(unit).result = Some(text),
            Verb::ActionFail => self.writes(unit).fails = true,
            _ => self.model.tasks.get_mut(&task).unwrap().log.push(text),
        }
    }

    fn write(&mut self, unit: &UnitId, Call(verb, one, _): Call) -> Option<()> {
        let (view, text) = (self.view(), self.mark());
        let values = [("key".into(), text.clone())].into();
        let as_leader = |verdict| {
            if leads(&view, unit) {
                verdict
            } else {
                Verdict::Refuse
            }
        };
        let port = format!("{}/tcp", 80 + one % 2);
        let (range, endpoints) = (port.parse().unwrap(), Vec::new());
        match verb {
            Verb::LeaderSet => {
                self.serve(unit, Tool::LeaderSet { values }, as_leader(Verdict::Accept))?;
                let read = self.serve(
                    unit,
                    Tool::LeaderGet {
                        key: Some("key".into()),
                    },
                    Verdict::Accept,
                )?;
                assert_eq!(read, text);
                self.writes(unit).leader_value = Some(text);
            }
            Verb::Announce => {
                let relation = Some(*pick(view.entered_relations(unit), one)?);
                self.serve(
                    unit,
                    Tool::RelationSet {
                        relation,
                        application: true,
                        values,
                    },
                    as_leader(Verdict::Either),
                )?;
                self.writes(unit).announces = true;
            }
            Verb::OpenPort => {
                let verdict = if self.port_is_taken(unit, &port) {
                    Verdict::Refuse
                } else {
                    Verdict::Accept
                };
                self.serve(unit, Tool::OpenPort { range, endpoints }, verdict)?;
                self.writes(unit).ports.insert(port, true);
            }
            Verb::ClosePort => {
                self.serve(unit, Tool::ClosePort { range, endpoints }, Verdict::Either)?;
                self.writes(unit).ports.insert(port, false);
            }
            _ => {
                self.serve(
                    unit,
                    Tool::ApplicationVersionSet {
                        version: one.to_string(),
                    },
                    Verdict::Accept,
                );
                self.writes(unit).version = Some(one.to_string());
            }
        }
        Some(())
    }
}

fn spec_of(change: &Change) -> SecretSpec {
    let mut spec = SecretSpec::new();
    if let Some(content) = &change.content {
        spec = spec.content([("password", content)]);
    }
    if let Some(label) = &change.label {
        spec = spec.label(label);
    }
    if let Some(time) = change.expires {
        spec = spec.expires(time);
    }
    if change.rotates {
        spec = spec.rotation(Rotation::Hourly);
    }
    spec
}
