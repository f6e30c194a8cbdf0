//! Listing and showing resources, always from stored records and never from a template's names.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::filter::ResourceFilter;
use crate::Error;
use crate::stack::model::held::IdList;
use crate::stack::model::request::Request;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::template::member::Member;
use crate::stack::model::template::slots::{SetKind, SlotSet};
use crate::stack::{Resource, Stack, StackError, StackId, format1};
use crate::store::{Row, View};

/// A [`Resource`] record, to which it derefs, with its place in the stack.
///
/// ```
/// use orchstate::{Outcome, Phase, ResourceSpec, StackSpec, State, Template};
///
/// let state = State::new();
/// let template = Template::new()
///     .resource("db", ResourceSpec::new("Server"))
///     .resource("web", ResourceSpec::new("Server").depends_on("db"));
/// let stack = state.transact(|tx| tx.create_stack("shop", StackSpec::new(template)))?;
/// while let Some(action) = state.transact(|tx| tx.claim_actions(1))?.pop() {
///     state.transact(|tx| tx.report(action.id(), Outcome::created(action.name())))?;
/// }
///
/// // The template is empty from here on, but the records are still there.
/// state.transact(|tx| tx.delete_stack(&stack))?;
/// let db = state.snapshot().resource(&stack, "db")?;
/// assert_eq!((db.state(), db.is_current()), (Phase::CREATE_COMPLETE, false));
/// assert!(db.required_by().eq(["web"]));
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedResource {
    #[serde(flatten)]
    record: Resource,
    stack_name: SmolStr,
    current: bool,
    required_by: Vec<SmolStr>,
}

impl ListedResource {
    /// The name of its stack.
    #[must_use]
    pub fn stack_name(&self) -> &str {
        &self.stack_name
    }

    /// The description in the record's own template.
    #[must_use]
    pub fn description(&self) -> &str {
        &self.record.description
    }

    /// Whether the record is on the stack's current template. If not, the request in progress
    /// has yet to reach it, or it has been replaced or removed.
    #[must_use]
    pub fn is_current(&self) -> bool {
        self.current
    }

    /// The sorted names of what depends on it directly. For a current record those are the
    /// template's, created or not. For any other they are the records that may still be using it.
    pub fn required_by(&self) -> impl ExactSizeIterator<Item = &str> {
        self.required_by.iter().map(SmolStr::as_str)
    }

    fn new(view: &View, stack: &Stack, record: &Row<Resource>) -> Self {
        let (description, dependents) = match view.peek::<Request>(&stack.id) {
            Some(request) => {
                let member = Member::of(view, stack.id, &record.name);
                let member = member.filter(|m| is_current(view, stack, request, m, record));
                let names =
                    |m: &Row<Member>| m.dependents(view).map(|d| d.name().clone()).collect();
                (SmolStr::default(), member.map(names))
            }
            None => {
                let (description, dependents) = format1::described(view, record);
                let is_current = Some(record.template) == stack.template;
                (description, is_current.then(|| dependents.to_vec()))
            }
        };
        let mut record = Resource::clone(record);
        if record.description.is_empty() {
            record.description = description;
        }
        Self {
            stack_name: stack.name.clone(),
            current: dependents.is_some(),
            required_by: dependents.unwrap_or_else(|| users(view, &record)),
            record,
        }
    }
}

/// A record that is found unchanged is not written, so its own row does not tell.
fn is_current(
    view: &View,
    stack: &Stack,
    request: &Request,
    member: &Member,
    record: &Resource,
) -> bool {
    let is_in = |set| SlotSet::of(stack.id, set).contains(view, member.slot);
    let template = Some(record.template);
    match member.serving == Some(record.id) {
        is_serving if !is_in(SetKind::Pending) => is_serving,
        true if request.is_rollback() => template <= stack.template && !is_in(SetKind::Moved),
        _ => template == stack.template,
    }
}

fn users(view: &View, record: &Resource) -> Vec<SmolStr> {
    let mut names: Vec<_> = Requirements::users(view, &record.id)
        .flat_map(|user| IdList::expand(view, user))
        .filter_map(|user| Some(view.peek::<Resource>(&user)?.name.clone()))
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

impl Deref for ListedResource {
    type Target = Resource;

    fn deref(&self) -> &Resource {
        &self.record
    }
}

impl View {
    /// Every stored record of a stack, by name and then oldest first, in any state of the stack.
    /// A deleted record is listed until the request that deleted it has ended.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`].
    pub fn resources(&self, stack: &StackId) -> Result<Vec<ListedResource>, Error> {
        self.find_resources(stack, &ResourceFilter::new())
    }

    /// Those of [`resources`](Self::resources) that a filter selects.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`].
    pub fn find_resources(
        &self,
        stack: &StackId,
        filter: &ResourceFilter,
    ) -> Result<Vec<ListedResource>, Error> {
        let stack = self.stack(stack)?;
        let named = |name: &String| self.lookup(Resource::BY_NAME, &(stack.id, name.into()));
        let mut records: Vec<_> = match filter.names.is_empty() {
            true => self.lookup(Resource::BY_STACK, &stack.id).collect(),
            false => filter.names.iter().flat_map(named).collect(),
        };
        records.retain(|record| filter.admits(record));
        records.sort_unstable_by_key(|&record| (&record.name, record.id));
        if filter.newest {
            let of_one_name = records.chunk_by(|a, b| a.name == b.name);
            records = of_one_name.filter_map(<[_]>::last).copied().collect();
        }
        let listed = |record| ListedResource::new(self, &stack, record);
        Ok(records.into_iter().map(listed).collect())
    }

    /// The newest record of a name, even if the name has left the template. Its properties and
    /// attributes are in [`resource_values`](Self::resource_values).
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`] and [`StackError::NotInStack`].
    pub fn resource(&self, stack: &StackId, name: &str) -> Result<ListedResource, Error> {
        let mut found = self.find_resources(stack, &ResourceFilter::new().name(name).newest())?;
        Ok((found.pop()).ok_or_else(|| StackError::not_in(stack, "resource", name))?)
    }
}
