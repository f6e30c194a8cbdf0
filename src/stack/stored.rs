//! A submitted template as rows: one for itself, and one for each resource and output.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::id::TemplateId;
use super::template::{Bound, Definition, Program};
use super::{Resource, StackId, TemplateError, TemplateFault, TemplateSite};
use super::{erase_owned, referred};
use crate::Error;
use crate::store::{Index, Indexes, Record, Row, Transaction, View};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredTemplate {
    pub(super) id: TemplateId,
    stack: StackId,
    pub(super) description: SmolStr,
    pub(super) parameters: BTreeMap<String, Value>,
    immutable: Vec<String>,
    pub(super) secrets: BTreeSet<String>,
}

impl StoredTemplate {
    pub(super) const BY_STACK: Index<Self, StackId> = Index::new("stack", |stored| stored.stack);

    pub(super) fn store(
        tx: &mut Transaction<'_>,
        stack: StackId,
        bound: Bound,
    ) -> Result<TemplateId, Error> {
        let template = TemplateId::issue(tx)?;
        for definition in bound.definitions {
            tx.write(StoredDefinition {
                template,
                definition,
            })?;
        }
        for (name, description, value) in bound.outputs {
            tx.write(StoredOutput {
                template,
                name,
                description,
                value,
            })?;
        }
        tx.write(Self {
            id: template,
            stack,
            description: bound.description,
            parameters: bound.parameters,
            immutable: bound.immutable,
            secrets: bound.secrets,
        })?;
        Ok(template)
    }

    pub(super) fn erase(tx: &mut Transaction<'_>, id: &TemplateId) -> Result<(), Error> {
        erase_owned::<StoredDefinition, _, _>(tx, id)?;
        erase_owned::<StoredOutput, _, _>(tx, id)?;
        tx.erase::<Self>(id).map(drop)
    }

    /// Has `to` mask what `from` does. A record whose update fails moves to the new template but
    /// keeps its old values, which can so outlive the template that they came from.
    pub(super) fn pass_on_secrets(
        tx: &mut Transaction<'_>,
        from: &TemplateId,
        to: &TemplateId,
    ) -> Result<(), Error> {
        let (old, new) = (referred::<Self>(tx, from)?, referred::<Self>(tx, to)?);
        if from == to || old.secrets.is_subset(&new.secrets) {
            return Ok(());
        }
        tx.modify(to, |new: &mut Self| {
            new.secrets.extend(old.secrets.iter().cloned());
        })?;
        Ok(())
    }

    /// Refuses a successor that changes a parameter which either calls immutable.
    pub(super) fn check_successor(&self, next: &Bound) -> Result<(), TemplateError> {
        let changed = self.immutable.iter().chain(&next.immutable).find(|name| {
            let values = self.parameters.get(*name).zip(next.parameters.get(*name));
            values.is_some_and(|(old, new)| old != new)
        });
        changed.map_or(Ok(()), |name| {
            Err(TemplateFault::Immutable.at(TemplateSite::Parameter(name.clone())))
        })
    }
}

impl Record for StoredTemplate {
    const TABLE: &'static str = "templates";
    const PRIVATE: bool = true;
    type Key = TemplateId;

    fn key(&self) -> TemplateId {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_STACK);
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct StoredDefinition {
    pub(super) template: TemplateId,
    pub(super) definition: Definition,
}

impl StoredDefinition {
    pub(super) const BY_EXTERNAL_ID: Index<Self, (TemplateId, SmolStr)> =
        Index::optional("external_id", |row| {
            Some((row.template, row.definition.external_id.clone()?))
        });

    /// What a record's own template says of it.
    pub(super) fn of(view: &View, record: &Resource) -> Result<Row<Self>, Error> {
        referred(view, &(record.template, record.name.clone()))
    }
}

impl Record for StoredDefinition {
    const TABLE: &'static str = "template_resources";
    const PRIVATE: bool = true;
    type Key = (TemplateId, SmolStr);

    fn key(&self) -> Self::Key {
        (self.template, self.definition.name.clone())
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_EXTERNAL_ID);
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct StoredOutput {
    template: TemplateId,
    pub(super) name: SmolStr,
    pub(super) description: SmolStr,
    pub(super) value: Program,
}

impl Record for StoredOutput {
    const TABLE: &'static str = "template_outputs";
    const PRIVATE: bool = true;
    type Key = (TemplateId, SmolStr);

    fn key(&self) -> Self::Key {
        (self.template, self.name.clone())
    }
}

/// These rows hold parameter values, so they print as their keys alone.
macro_rules! debug_as_key {
    ($($row:ident),*) => {$(
        impl fmt::Debug for $row {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($row)).field(&self.key()).finish_non_exhaustive()
            }
        }
    )*};
}

debug_as_key!(StoredTemplate, StoredDefinition, StoredOutput);
