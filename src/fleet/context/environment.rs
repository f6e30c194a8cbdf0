//! The variables that tell a charm which hook is running.

use std::collections::BTreeMap;

use crate::Error;
use crate::fleet::{Hook, HookKind};
use crate::store::Transaction;

/// The version of Juju whose tools the engine provides. Charms check the version before they use
/// secrets and ports.
const JUJU_VERSION: &str = "3.6.0";

impl Transaction<'_> {
    pub(super) fn environment_of(
        &mut self,
        hook: &Hook,
    ) -> Result<BTreeMap<&'static str, String>, Error> {
        let (unit, kind) = (self.unit(hook.unit())?, hook.kind());
        let mut variables = BTreeMap::from([("JUJU_MODEL_UUID", self.model_id()?)]);
        let mut set = |name, value: Option<&dyn ToString>| {
            variables.extend(value.map(|value| (name, value.to_string())));
        };
        set("JUJU_VERSION", Some(&JUJU_VERSION));
        set("JUJU_CONTEXT_ID", Some(hook.id()));
        set("JUJU_UNIT_NAME", Some(unit.id()));
        set(
            "JUJU_PRINCIPAL_UNIT",
            unit.principal().map(|unit| unit as _),
        );
        set("JUJU_MACHINE_ID", unit.machine().map(|id| id as _));
        let machine = unit.machine().map(|id| self.machine(id)).transpose()?;
        let zone = machine.as_ref().and_then(|machine| machine.zone());
        set(
            "JUJU_AVAILABILITY_ZONE",
            zone.as_ref().map(|zone| zone as _),
        );
        set(
            "JUJU_REMOTE_APP",
            kind.remote_application().map(|name| name as _),
        );
        set("JUJU_REMOTE_UNIT", kind.remote_unit().map(|unit| unit as _));
        let mut name = kind.name().to_owned();
        if let Some(relation) = kind.relation() {
            let endpoint = self.endpoint_name(unit.id(), *relation)?;
            set("JUJU_RELATION", Some(&endpoint));
            set("JUJU_RELATION_ID", Some(&format!("{endpoint}:{relation}")));
            name = format!("{endpoint}-relation-{name}");
        }
        if let Some(secret) = kind.secret() {
            set("JUJU_SECRET_ID", Some(secret));
            let label = self.label_known_to(unit.id(), *secret);
            set("JUJU_SECRET_LABEL", label.as_ref().map(|label| label as _));
        }
        let mut path = format!("hooks/{name}");
        match kind {
            HookKind::Departed { departing, .. } => set("JUJU_DEPARTING_UNIT", Some(departing)),
            HookKind::SecretExpired { revision, .. } | HookKind::SecretRemove { revision, .. } => {
                set("JUJU_SECRET_REVISION", Some(revision));
            }
            HookKind::Custom { name: own, .. } => {
                (path, name) = (format!("hooks/{own}"), own.clone())
            }
            HookKind::Task { task, name: own } => {
                set("JUJU_ACTION_NAME", Some(own));
                set("JUJU_ACTION_UUID", Some(task));
                (path, name) = (format!("actions/{own}"), String::new());
            }
            _ => {}
        }
        set("JUJU_HOOK_NAME", Some(&name));
        set("JUJU_DISPATCH_PATH", Some(&path));
        Ok(variables)
    }
}
