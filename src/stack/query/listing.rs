//! Lists resources. Listings come from the stored records, never from a template's names.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use super::filter::ResourceFilter;
use super::status::{is_current, shown_state};
use super::tree::StackLocation;
use crate::Error;
use crate::stack::model::{Member, NestedStack, Request, Users};
use crate::stack::template::{name_of, owner_of, owners_of};
use crate::stack::{Resource, Stack, StackError, StackId, upgrade};
use crate::store::{Row, View};

/// A [`Resource`] record together with its position in the stack. Derefs to the record.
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
    /// The stack that directly contains the resource, which may be nested.
    /// [`stack`](Resource::stack) returns the root.
    #[must_use]
    pub fn own_stack(&self) -> &StackId {
        self.nested_in.as_ref().unwrap_or(&self.record.stack)
    }

    /// The name of the owner, if the resource is in a nested stack.
    #[must_use]
    pub fn parent_resource(&self) -> Option<&str> {
        self.parent_resource.as_deref()
    }

    /// The nested stack that the resource owns, if any. A nested stack can be read like any other,
    /// but takes no requests.
    #[must_use]
    pub fn nested_stack(&self) -> Option<&StackId> {
        self.nested_stack.as_ref()
    }

    /// The name of the resource's [own stack](Self::own_stack).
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

    /// The sorted names of the resource's direct dependents in its own stack. For a current record,
    /// the names come from the template, whether or not those resources exist yet. For any other
    /// record, they name the records that may still be using it.
    pub fn required_by(&self) -> impl ExactSizeIterator<Item = &str> {
        self.required_by.iter().map(SmolStr::as_str)
    }

    fn new(view: &View, stack: &Stack, record: &Resource, users: &mut Users<'_>) -> Self {
        let request = view.peek::<Request>(&stack.id);
        let member = Member::of(view, stack.id, &record.name)
            .filter(|_| request.is_some_and(|request| is_current(view, stack, request, record)));
        let dependents = |member: &Row<Member>| {
            Vec::from_iter((member.dependents(view)).map(|other| name_of(other.name()).into()))
        };
        let nested_in = (record.notes.owner).and_then(|id| view.peek::<NestedStack>(&id));
        Self {
            stack_name: nested_in.map_or(&stack.name, |own| &own.name).clone(),
            nested_in: nested_in.map(|own| own.id),
            parent_resource: owner_of(&record.name).map(|path| name_of(path).into()),
            nested_stack: view.peek::<NestedStack>(&record.id).map(|owned| owned.id),
            current: member.is_some(),
            required_by: member.map_or_else(|| users.names(record), dependents),
            record: Resource {
                state: shown_state(view, stack, record),
                ..record.clone()
            },
        }
    }
}

impl Deref for ListedResource {
    type Target = Resource;

    fn deref(&self) -> &Resource {
        &self.record
    }
}

/// # Stacks: resources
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

    /// Like [`resources`](Self::resources), but lists only the records that a filter selects. With
    /// a [`nested_depth`](ResourceFilter::nested_depth), the records of nested stacks follow,
    /// sorted by their owners' paths.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`].
    pub fn find_resources(
        &self,
        stack: &StackId,
        filter: &ResourceFilter,
    ) -> Result<Vec<ListedResource>, Error> {
        let view = upgrade::current(self)?;
        let located = StackLocation::find(view, stack)?;
        let (stack, prefix) = (&located.root, located.prefix());
        let key = |name| (stack.id, format_smolstr!("{prefix}{name}"));
        let named = |name| view.lookup(Resource::BY_NAME, &key(name));
        // A bare name may be at any depth.
        let is_exact =
            |name: &String| name.split('/').count() > filter.nested_depth || name.contains('/');
        let mut records: Vec<_> = match &located.nested {
            _ if !filter.names.is_empty() && filter.names.iter().all(is_exact) => {
                filter.names.iter().flat_map(named).collect()
            }
            Some((_, owner)) => Resource::under(view, stack.id, &owner.name).collect(),
            None => Resource::in_tree(view, stack.id).collect(),
        };
        records.retain(|record| {
            let path = record.name.strip_prefix(&*prefix).unwrap_or_default();
            let is_named = filter.names.contains(record.name()) || filter.names.contains(path);
            (located.depth_of(view, record)).is_some_and(|depth| depth <= filter.nested_depth)
                && (filter.names.is_empty() || is_named)
                && filter.admits(record, shown_state(view, stack, record))
        });
        records.sort_unstable_by(|a, b| {
            let owners = [a, b].map(|record| owner_of(&record.name).into_iter());
            let [first, second] = owners.map(|owner| owner.flat_map(|path| path.split('/')));
            (first.cmp(second)).then_with(|| (&a.name, a.id).cmp(&(&b.name, b.id)))
        });
        if filter.newest {
            let of_one_name = records.chunk_by(|a, b| a.name == b.name);
            records = of_one_name.filter_map(<[_]>::last).copied().collect();
        }
        let mut users = Users::new(view);
        let listed = |record: &Row<Resource>| ListedResource::new(view, stack, record, &mut users);
        Ok(records.into_iter().map(listed).collect())
    }

    /// The newest record of a name or a path, even if the resource has left the template. Its
    /// properties and attributes are in [`resource_values`](Self::resource_values).
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`] and [`StackError::NotInStack`].
    pub fn resource(&self, stack: &StackId, name: &str) -> Result<ListedResource, Error> {
        let filter = (ResourceFilter::new().name(name)).nested_depth(owners_of(name).count());
        let mut found = self.find_resources(stack, &filter.newest())?;
        Ok((found.pop()).ok_or_else(|| StackError::not_in(stack, "resource", name))?)
    }
}
