//! A stack's templates as rows.
//!
//! A stack keeps at most two templates: the current one, and the *previous* one, which a rollback
//! or a retry would go to. The current template has a row for each [`TemplateItem`]. The previous
//! template has rows only for the items that differ, so a request writes only what it changes.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::data::{self, Data, DataMap, Holder, holder};
use crate::stack::model::{Stack, owned_by, tables};
use crate::stack::template::{Cover, Inherited, Library, Program};
use crate::stack::{DeletionPolicy, StackError, StackId, Template, TemplateId};
use crate::store::{Index, Record, Row, Transaction, View};

/// The data of a submitted template, apart from its [`TemplateItem`]s.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Submission {
    pub(crate) id: TemplateId,
    pub(crate) description: SmolStr,
    pub(crate) parameters: DataMap,
    pub(crate) immutable: Vec<SmolStr>,
    pub(crate) hidden: Vec<SmolStr>,
    pub(crate) library: Library,

    /// The parameter values that the root was given, before defaults and conversion. This is `None`
    /// if an earlier format stored the template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) given: Option<Data>,
    /// Whether the template's functions are left for the host to evaluate.
    pub(crate) is_unevaluated: bool,
    /// The policies of the root's resources whose conditions are false.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) absent: Vec<(SmolStr, DeletionPolicy)>,
    /// The resources that the template switches off or maps to nothing. They are kept to evaluate
    /// the policies inside any that are owners.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) dormant: Vec<Cover>,
    /// The stack's id, and the type and id of each object that its nested stacks may adopt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) adopts: Option<(StackId, Vec<(SmolStr, SmolStr)>)>,
}

impl Submission {
    pub(crate) const ADOPTING: Index<Self, (SmolStr, SmolStr)> =
        Index::multi("adopting", |row| row.adopted().to_vec());

    /// Returns what a patch inherits. Earlier formats did not record which values were given, so
    /// there every value counts as given unless it equals an environment's default.
    pub(crate) fn inherited(&self) -> Inherited {
        let given = self.given.as_ref().unwrap_or(self.parameters.data());
        let is_given =
            |name: &str| self.given.is_some() || !self.library.has_default(name, given.get(name));
        let given = given.written_entries().filter(|(name, _)| is_given(name));
        Inherited {
            library: self.library.clone(),
            given: given.cloned().collect(),
        }
    }

    pub(crate) fn adopted(&self) -> &[(SmolStr, SmolStr)] {
        self.adopts.as_ref().map_or(&[], |(_, objects)| objects)
    }
}

tables! {
    Submission in "orchstate.templates" by TemplateId = |row| row.id, ADOPTING;
}

impl Stack {
    /// The row of the stack's current template.
    pub(crate) fn submission<'a>(&self, view: &'a View) -> Option<&'a Row<Submission>> {
        view.peek(&self.template?)
    }

    pub(crate) fn stored_template(&self, view: &View) -> Result<Template, Error> {
        let pieces = owned_by::<SourcePiece, _, _>(view, &self.id);
        let template =
            Template::from_source(pieces.map(|piece| piece.text.as_str()), view.setting());
        Ok(template.ok_or(StackError::NoTemplate { stack: self.id })??)
    }
}

/// A resource, an output or a piece of the source of a stack's current template.
pub(crate) trait TemplateItem: Record<Key = (StackId, SmolStr)> + Holder + Clone {
    const PREVIOUS_TABLE: &'static str;

    fn name(&self) -> &SmolStr;

    /// Stores or removes an item, first saving the old item for the previous template.
    fn set(
        tx: &mut Transaction<'_>,
        stack: &Stack,
        name: &SmolStr,
        part: Option<Self>,
    ) -> Result<(), Error> {
        let key = (stack.id, name.clone());
        if stack.previous_template.is_some() && tx.peek::<Previous<Self>>(&key).is_none() {
            Previous::keep(tx, &key, tx.get::<Self>(&key))?;
        }
        store(tx, &key, part)
    }

    /// Swaps the items of the two templates, and returns the names of those that differ. The caller
    /// must already have swapped the template ids in `stack`.
    fn swap(tx: &mut Transaction<'_>, stack: &Stack) -> Result<Vec<SmolStr>, Error> {
        let incoming: Vec<_> = match stack.template {
            Some(_) => (owned_by::<Previous<Self>, _, _>(tx, &stack.id))
                .map(|row| (row.key(), row.part.clone()))
                .collect(),
            None => (owned_by::<Self, _, _>(tx, &stack.id).map(|row| (row.key(), None))).collect(),
        };
        let mut names = Vec::with_capacity(incoming.len());
        for (key, part) in incoming {
            let outgoing = tx.get::<Self>(&key);
            store(tx, &key, part)?;
            match stack.previous_template {
                Some(_) => Previous::keep(tx, &key, outgoing)?,
                None => drop(data::erase::<Previous<Self>>(tx, &key)?),
            }
            names.push(key.1);
        }
        Ok(names)
    }

    /// Drops the previous template's items.
    fn forget_previous(tx: &mut Transaction<'_>, stack: &StackId) -> Result<(), Error> {
        let keys = owned_by::<Previous<Self>, _, _>(tx, stack).map(|row| row.key());
        let keys: Vec<_> = keys.collect();
        (keys.iter()).try_for_each(|key| data::erase::<Previous<Self>>(tx, key).map(drop))
    }

    /// Returns the previous template's item under a name, if one was saved because it may differ.
    fn previous<'a>(view: &'a View, stack: StackId, name: &SmolStr) -> Option<&'a Self> {
        (view.peek::<Previous<Self>>(&(stack, name.clone()))?.part).as_ref()
    }
}

fn store<P: TemplateItem>(
    tx: &mut Transaction<'_>,
    key: &P::Key,
    part: Option<P>,
) -> Result<(), Error> {
    match part {
        Some(part) => data::write(tx, part),
        None => data::erase::<P>(tx, key).map(drop),
    }
}

/// The previous template's item under a name where the two templates differ. `part` is `None` if
/// the previous template lacks the name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Previous<P> {
    pub(crate) stack: StackId,
    pub(crate) name: SmolStr,
    pub(crate) part: Option<P>,
}

impl<P: TemplateItem> Previous<P> {
    fn keep(tx: &mut Transaction<'_>, key: &P::Key, part: Option<Row<P>>) -> Result<(), Error> {
        let ((stack, name), part) = (key.clone(), part.as_deref().cloned());
        data::write(tx, Self { stack, name, part })
    }
}

impl<P: TemplateItem> Record for Previous<P> {
    const TABLE: &'static str = P::PREVIOUS_TABLE;
    const PRIVATE: bool = true;
    type Key = (StackId, SmolStr);

    fn key(&self) -> Self::Key {
        (self.stack, self.name.clone())
    }
}

impl<P: TemplateItem> fmt::Debug for Previous<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Previous").field(&self.part).finish()
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Output {
    pub(crate) stack: StackId,
    pub(crate) name: SmolStr,
    pub(crate) description: SmolStr,
    pub(crate) value: Program,
}

tables! {
    Output in "orchstate.outputs" by (StackId, SmolStr) = |row| (row.stack, row.name.clone());
}

impl TemplateItem for Output {
    const PREVIOUS_TABLE: &'static str = "orchstate.previous_outputs";

    fn name(&self) -> &SmolStr {
        &self.name
    }
}

/// A piece of a root template's text. Templates stored by an earlier format have no pieces.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SourcePiece {
    pub(crate) stack: StackId,
    pub(crate) name: SmolStr,
    pub(crate) text: SmolStr,
}

tables! {
    SourcePiece in "orchstate.source_pieces" by (StackId, SmolStr) = |row| (row.stack, row.name.clone());
}

impl TemplateItem for SourcePiece {
    const PREVIOUS_TABLE: &'static str = "orchstate.previous_source_pieces";

    fn name(&self) -> &SmolStr {
        &self.name
    }
}

impl Holder for SourcePiece {
    fn visit(&self, _: &mut dyn FnMut(&Data)) {}

    fn visit_mut(&mut self, _: &mut dyn FnMut(&mut Data)) {}
}

holder!(Submission: parameters, library, given, dormant);
holder!(Previous<P> where P: part);
holder!(Output: value);
