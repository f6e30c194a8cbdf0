//! Listing and showing resources, always from stored records and never from a template's names.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use super::filter::ResourceFilter;
use super::standing::{is_current, shown_state};
use super::tree::Located;
use crate::Error;
use crate::stack::model::held::IdList;
use crate::stack::model::nested::NestedStack;
use crate::stack::model::request::Request;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::template::member::Member;
use crate::stack::template::owned::{name_of, owner_of, owners_of};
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
    #[serde(default)]
    nested_in: Option<StackId>,
    #[serde(default)]
    parent_resource: Option<SmolStr>,
    #[serde(default)]
    nested_stack: Option<StackId>,
    current: bool,
    required_by: Vec<SmolStr>,
}

impl ListedResource {
    /// The stack that it is in, which may be a nested one. [`stack`](Resource::stack) gives the root.
    #[must_use]
    pub fn own_stack(&self) -> &StackId {
        self.nested_in.as_ref().unwrap_or(&self.record.stack)
    }

    /// The name of the resource that owns its stack, if that is nested.
    #[must_use]
    pub fn parent_resource(&self) -> Option<&str> {
        self.parent_resource.as_deref()
    }

    /// The stack that it owns, once it has one. That can be read like any other, and takes no requests.
    #[must_use]
    pub fn nested_stack(&self) -> Option<&StackId> {
        self.nested_stack.as_ref()
    }

    /// The name of its [own stack](Self::own_stack).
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

    /// The sorted names of what depends on it directly, in its own stack. For a current record those are the
    /// template's, created or not. For any other they are the records that may still be using it.
    pub fn required_by(&self) -> impl ExactSizeIterator<Item = &str> {
        self.required_by.iter().map(SmolStr::as_str)
    }

    fn new(view: &View, stack: &Stack, record: &Row<Resource>) -> Self {
        let (description, dependents) = match view.peek::<Request>(&stack.id) {
            Some(request) => {
                let member = Member::of(view, stack.id, &record.name);
                let member = member.filter(|_| is_current(view, stack, request, record));
                let names = |m: &Row<Member>| {
                    m.dependents(view)
                        .map(|d| name_of(d.name()).into())
                        .collect()
                };
                (SmolStr::default(), member.map(names))
            }
            None => {
                let (description, dependents) = format1::described(view, record);
                let is_current = Some(record.template) == stack.template;
                (description, is_current.then(|| dependents.to_vec()))
            }
        };
        let mut record = Resource {
            state: shown_state(view, stack, record),
            ..Resource::clone(record)
        };
        let nested_in = record
            .notes
            .owner
            .and_then(|id| view.peek::<NestedStack>(&id));
        if record.description.is_empty() {
            record.description = description;
        }
        Self {
            stack_name: nested_in.map_or(&stack.name, |it| &it.name).clone(),
            nested_in: nested_in.map(|it| it.id),
            parent_resource: owner_of(&record.name).map(|path| name_of(path).into()),
            nested_stack: view.peek::<NestedStack>(&record.id).map(|it| it.id),
            current: dependents.is_some(),
            required_by: dependents.unwrap_or_else(|| users(view, &record)),
            record,
        }
    }
}

/// A user in a deeper stack counts as its owner in this one.
fn users(view: &View, record: &Resource) -> Vec<SmolStr> {
    let prefix = record.name.strip_suffix(record.name()).unwrap_or_default();
    let mut names: Vec<SmolStr> = Requirements::users(view, &record.id)
        .flat_map(|user| IdList::expand(view, user))
        .filter_map(|user| {
            view.peek::<Resource>(&user)?
                .name
                .strip_prefix(prefix)?
                .split('/')
                .next()
                .map(SmolStr::from)
        })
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

    /// Those of [`resources`](Self::resources) that a filter selects. With a
    /// [`nested_depth`](ResourceFilter::nested_depth), each nested stack's follow, by its owner's path.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`].
    pub fn find_resources(
        &self,
        stack: &StackId,
        filter: &ResourceFilter,
    ) -> Result<Vec<ListedResource>, Error> {
        let located = Located::find(self, stack)?;
        let (stack, prefix) = (&located.root, located.prefix());
        let named = |name: &String| {
            self.lookup(
                Resource::BY_NAME,
                &(stack.id, format_smolstr!("{prefix}{name}")),
            )
        };
        // A bare name may be at any depth.
        let is_exact =
            |name: &String| name.split('/').count() > filter.nested_depth || name.contains('/');
        let mut records: Vec<_> = match &located.nested {
            _ if !filter.names.is_empty() && filter.names.iter().all(is_exact) => {
                filter.names.iter().flat_map(named).collect()
            }
            Some((_, owner)) => Resource::under(self, stack.id, &owner.name).collect(),
            None => self.lookup(Resource::BY_STACK, &stack.id).collect(),
        };
        records.retain(|record| {
            let names = [
                record.name(),
                record.name.strip_prefix(&*prefix).unwrap_or_default(),
            ];
            located
                .depth_of(self, record)
                .is_some_and(|depth| depth <= filter.nested_depth)
                && (filter.names.is_empty()
                    || names.iter().any(|name| filter.names.contains(*name)))
                && filter.admits(record, shown_state(self, stack, record))
        });
        records.sort_unstable_by(|a, b| {
            let [first, second] = [a, b].map(|it| {
                owner_of(&it.name)
                    .into_iter()
                    .flat_map(|path| path.split('/'))
            });
            first
                .cmp(second)
                .then_with(|| (&a.name, a.id).cmp(&(&b.name, b.id)))
        });
        if filter.newest {
            let of_one_name = records.chunk_by(|a, b| a.name == b.name);
            records = of_one_name.filter_map(<[_]>::last).copied().collect();
        }
        let listed = |record| ListedResource::new(self, stack, record);
        Ok(records.into_iter().map(listed).collect())
    }

    /// The newest record of a name or a path, even if that has left the template. Its properties and
    /// attributes are in [`resource_values`](Self::resource_values).
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`] and [`StackError::NotInStack`].
    pub fn resource(&self, stack: &StackId, name: &str) -> Result<ListedResource, Error> {
        let filter = ResourceFilter::new()
            .name(name)
            .nested_depth(owners_of(name).count());
        let mut found = self.find_resources(stack, &filter.newest())?;
        Ok((found.pop()).ok_or_else(|| StackError::not_in(stack, "resource", name))?)
    }
}
