//! Printing the status of a model.

use std::fmt::{self, Display};

use super::{ApplicationEntry, MachineEntry, ModelStatus, RelationEntry, UnitEntry};
use crate::columns::columns;
use crate::fleet::{Life, Scope};

/// A longer cell pushes on the rest of its own row, and does not widen every other.
const MAX_WIDTH: usize = 64;

impl Display for ModelStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tables = [
            table(
                ["App", "Status", "Scale", "Charm", "Rev", "Message"],
                self.applications.iter().map(application),
            ),
            table(
                ["Unit", "Workload", "Agent", "Machine", "Message"],
                self.units.iter().map(unit),
            ),
            table(
                [
                    "Machine",
                    "State",
                    "Address",
                    "Instance",
                    "Zone",
                    "Base",
                    "Constraints",
                    "Message",
                ],
                self.machines.iter().map(machine),
            ),
            table(
                [
                    "Relation provider",
                    "Requirer",
                    "Interface",
                    "Type",
                    "Message",
                ],
                self.relations.iter().map(relation),
            ),
        ];
        match Vec::from_iter(tables.into_iter().flatten()).as_slice() {
            [] => writeln!(f, "The model is empty."),
            tables => f.write_str(&tables.join("\n")),
        }
    }
}

fn application(it: &ApplicationEntry) -> [String; 6] {
    [
        it.name.to_string(),
        it.status.value().to_string(),
        it.units.to_string(),
        or_blank(it.charm.as_ref().map(|charm| charm.name())),
        or_blank(it.charm.as_ref().map(|charm| charm.revision())),
        message(it.life, [], it.status.message()),
    ]
}

fn unit(it: &UnitEntry) -> [String; 5] {
    let indent = if it.principal.is_some() { "  " } else { "" };
    let notes = [
        it.hook.as_ref().map(ToString::to_string),
        it.needs_upgrade.then(|| "old charm".into()),
    ];
    [
        format!("{indent}{}{}", it.id, if it.leader { "*" } else { "" }),
        it.workload.value().to_string(),
        it.agent.value().to_string(),
        or_blank(it.machine.as_ref()),
        message(it.life, notes, it.workload.message()),
    ]
}

fn machine(it: &MachineEntry) -> [String; 8] {
    use crate::fleet::InstanceStatus::{Error, Missing, ProvisioningError};
    let (instance, own) = (&it.instance_status, it.status.message());
    let trouble = matches!(instance.value(), Error | Missing | ProvisioningError);
    let said = if own.is_empty() || trouble {
        instance.message()
    } else {
        own
    };
    [
        it.id.to_string(),
        it.status.value().to_string(),
        or_blank(it.addresses.first().map(|address| address.value())),
        or_blank(it.instance.as_ref()),
        or_blank(it.zone.as_ref()),
        it.base.clone(),
        it.constraints.to_string(),
        message(
            it.life,
            [trouble.then(|| instance.value().to_string())],
            said,
        ),
    ]
}

fn relation(it: &RelationEntry) -> [String; 5] {
    let kind = match it.scope {
        _ if it.provider == it.requirer => "peer",
        Scope::Container => "subordinate",
        Scope::Global => "regular",
    };
    [
        it.provider.to_string(),
        it.requirer.to_string(),
        it.interface.clone(),
        kind.into(),
        message(it.life, [], ""),
    ]
}

fn or_blank(value: Option<impl Display>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

/// What was said, after what the engine has to add in brackets.
fn message<const N: usize>(life: Life, notes: [Option<String>; N], said: &str) -> String {
    let life = (!life.is_alive()).then(|| life.to_string());
    let notes = life.into_iter().chain(notes.into_iter().flatten());
    notes.map(|note| format!("({note}) ")).collect::<String>() + said
}

/// There is none without rows.
fn table<const N: usize>(
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    let mut rows = rows.peekable();
    rows.peek()
        .is_some()
        .then(|| columns(head, rows, MAX_WIDTH))
}
