//! Printing the status of a model.

use std::fmt::{self, Display};

use super::{ApplicationEntry, MachineEntry, ModelStatus, RelationEntry, UnitEntry};
use crate::columns::columns;
use crate::fleet::{Life, Scope};

/// The widest that a column is padded. A longer cell shifts the rest of its own row.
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

fn application(entry: &ApplicationEntry) -> [String; 6] {
    [
        entry.name.to_string(),
        entry.status.value().to_string(),
        entry.units.to_string(),
        or_blank(entry.charm.as_ref().map(|charm| charm.name())),
        or_blank(entry.charm.as_ref().map(|charm| charm.revision())),
        message(entry.life, [], entry.status.message()),
    ]
}

fn unit(entry: &UnitEntry) -> [String; 5] {
    let indent = if entry.principal.is_some() { "  " } else { "" };
    let notes = [
        entry.hook.as_ref().map(ToString::to_string),
        entry.needs_upgrade.then(|| "old charm".into()),
    ];
    [
        format!(
            "{indent}{}{}",
            entry.id,
            if entry.leader { "*" } else { "" }
        ),
        entry.workload.value().to_string(),
        entry.agent.value().to_string(),
        or_blank(entry.machine.as_ref()),
        message(entry.life, notes, entry.workload.message()),
    ]
}

fn machine(entry: &MachineEntry) -> [String; 8] {
    use crate::fleet::InstanceStatus::{Error, Missing, ProvisioningError};
    let (instance, own) = (&entry.instance_status, entry.status.message());
    let trouble = matches!(instance.value(), Error | Missing | ProvisioningError);
    let said = if own.is_empty() || trouble {
        instance.message()
    } else {
        own
    };
    [
        entry.id.to_string(),
        entry.status.value().to_string(),
        or_blank(entry.addresses.first().map(|address| address.value())),
        or_blank(entry.instance.as_ref()),
        or_blank(entry.zone.as_ref()),
        entry.base.clone(),
        entry.constraints.to_string(),
        message(
            entry.life,
            [trouble.then(|| instance.value().to_string())],
            said,
        ),
    ]
}

fn relation(entry: &RelationEntry) -> [String; 5] {
    let kind = match entry.scope {
        _ if entry.provider == entry.requirer => "peer",
        Scope::Container => "subordinate",
        Scope::Global => "regular",
    };
    [
        entry.provider.to_string(),
        entry.requirer.to_string(),
        entry.interface.clone(),
        kind.into(),
        message(entry.life, [], ""),
    ]
}

fn or_blank(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Formats a status message, preceded by the entity's life and the engine's notes in brackets.
fn message<const N: usize>(life: Life, notes: [Option<String>; N], said: &str) -> String {
    let life = (!life.is_alive()).then(|| life.to_string());
    let notes = life.into_iter().chain(notes.into_iter().flatten());
    notes.map(|note| format!("({note}) ")).collect::<String>() + said
}

/// Formats a table, or returns `None` if it has no rows.
fn table<const N: usize>(
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    let mut rows = rows.peekable();
    rows.peek()
        .is_some()
        .then(|| columns(head, rows, MAX_WIDTH))
}
