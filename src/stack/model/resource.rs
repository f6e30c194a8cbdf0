//! The stored record of one resource.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::model::{MASK, Operation, Phase, Secret, is_default};
use crate::stack::template::{Definition, DeletionPolicy, Kind, name_of, paths_under};
use crate::stack::{ObjectId, ResourceId, StackId, TemplateId};
use crate::store::{Index, Indexes, Record, Row, Timestamp, Transaction, View};

/// The record of one object that a stack has, had or is about to have. While a resource is being
/// replaced, several records share its name.
///
/// The record's properties and attributes are kept separately, as
/// [`ResourceValues`](crate::ResourceValues). [`View::resources`](crate::View::resources) lists
/// records.
///
/// ```
/// use orchstate::{Outcome, Phase, ResourceSpec, StackSpec, State, Template};
///
/// let state = State::new();
/// let template = Template::new().resource("disk", ResourceSpec::new("Volume").property("size", 20));
/// let stack = state.transact(|tx| tx.create_stack("web", StackSpec::new(template)))?;
/// let action = state.transact(|tx| tx.claim_actions(1))?.remove(0);
/// state.transact(|tx| tx.report(action.id(), Outcome::created("vol-7")))?;
///
/// let snapshot = state.snapshot();
/// let disk = snapshot.resource(&stack, "disk")?;
/// assert_eq!((disk.state(), disk.physical_id()), (Phase::CREATE_COMPLETE, Some("vol-7")));
/// assert_eq!(snapshot.resource_values(disk.id())?.properties()["size"], 20);
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    pub(crate) id: ResourceId,
    pub(crate) stack: StackId,
    pub(crate) name: SmolStr,
    /// The type for display, which may be masked. Actions use the object's type.
    pub(crate) resource_type: SmolStr,
    pub(crate) state: Phase,
    pub(crate) reason: SmolStr,
    /// The id for display, which may be masked. Actions and references use the object's id.
    pub(crate) physical_id: Option<SmolStr>,
    /// The template of the last action on the record. A request that finds the record unchanged
    /// does not update this field.
    pub(crate) template: TemplateId,
    pub(crate) replaces: Option<ResourceId>,
    pub(crate) replaced_by: Option<ResourceId>,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
    #[serde(default)]
    pub(crate) description: SmolStr,
    /// The policy in the record's own template. The object holds the policy in force.
    #[serde(default)]
    pub(crate) deletion_policy: DeletionPolicy,
    #[serde(default)]
    pub(crate) missing: bool,
    #[serde(default)]
    pub(crate) marked_for_replacement: bool,
    /// This field must stay last, because skipping an earlier field would shift the rest in a
    /// format without field names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) notes: RecordNotes,
}

/// Internal fields that most records leave at their defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecordNotes {
    /// The traversal that was running when the record was marked for replacement. That traversal's
    /// request ignores the mark.
    pub(crate) marked_in: u64,
    pub(crate) kind: Kind,
    /// The record that owns this record's nested stack. The owner is listed for as long as this
    /// record is.
    pub(crate) owner: Option<ResourceId>,
    /// The type as mapped by the registry, if that differs from the written type.
    pub(crate) resolved_type: Option<SmolStr>,
    /// The record's object, if another record had the object first.
    pub(crate) object: Option<ObjectId>,
    /// Whether the record adopted its object by `external_id`.
    pub(crate) is_external: bool,
    /// Whether the record's last delete was a delete-first. If such a delete fails, the record can
    /// serve again.
    pub(crate) made_way: bool,
    /// Only the upgrade reads this field, and it clears it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) policy_is_newer: Option<bool>,
}

impl Resource {
    pub(crate) const BY_STACK: Index<Self, StackId> = Index::new("stack", |record| record.stack);

    pub(crate) const BY_NAME: Index<Self, (StackId, SmolStr)> =
        Index::new("name", |record| (record.stack, record.name.clone()));

    pub(crate) const LIVE_BY_OWNER: Index<Self, ResourceId> = Index::optional("owner", |record| {
        record.notes.owner.filter(|_| record.is_live())
    });

    /// The live records that share an object which another record had first, keyed by the object
    /// and by whether they are busy.
    const JOINED: Index<Self, (ObjectId, bool)> = Index::optional("joined", |record| {
        let object = record.notes.object.filter(|_| record.is_live())?;
        Some((object, record.is_busy()))
    });

    /// The record's id.
    #[must_use]
    pub fn id(&self) -> &ResourceId {
        &self.id
    }

    /// The record's stack. For a resource in a nested stack, this is the root of the tree.
    #[must_use]
    pub fn stack(&self) -> &StackId {
        &self.stack
    }

    /// The resource's name in the template.
    #[must_use]
    pub fn name(&self) -> &str {
        name_of(&self.name)
    }

    /// The resource's name prefixed with its owners' names, as in `web/0/disk`. The serialized
    /// `name` field holds this path.
    #[must_use]
    pub fn path(&self) -> &str {
        &self.name
    }

    /// The resource's type, as the template writes it. A type that comes from a hidden parameter is
    /// masked.
    #[must_use]
    pub fn resource_type(&self) -> &str {
        &self.resource_type
    }

    /// The resource's type, as mapped by the [environment](crate::Environment)'s registry. Actions
    /// carry this type, and it never changes once an action has been claimed.
    #[must_use]
    pub fn resolved_type(&self) -> &str {
        self.resolved()
    }

    pub(crate) fn resolved(&self) -> &SmolStr {
        (self.notes.resolved_type.as_ref()).unwrap_or(&self.resource_type)
    }

    /// The last operation on the resource, and its progress.
    #[must_use]
    pub fn state(&self) -> Phase {
        self.state
    }

    /// Why the resource failed, is being replaced or was removed without a delete. Otherwise this
    /// is empty. The host's reason may be [withheld](View::withheld_reason).
    #[must_use]
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The host's id for the object, with any [hidden](crate::ParameterSpec::hidden) value masked.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    /// The record that this one replaces, which may be gone.
    #[must_use]
    pub fn replaces(&self) -> Option<&ResourceId> {
        self.replaces.as_ref()
    }

    /// The record that replaces this one.
    #[must_use]
    pub fn replaced_by(&self) -> Option<&ResourceId> {
        self.replaced_by.as_ref()
    }

    /// When the record was made.
    #[must_use]
    pub fn created_at(&self) -> Timestamp {
        self.created_at
    }

    /// When the record's state last changed.
    #[must_use]
    pub fn updated_at(&self) -> Timestamp {
        self.updated_at
    }

    /// Whether the host has reported the object missing. The next request creates a new object.
    #[must_use]
    pub fn is_missing(&self) -> bool {
        self.missing
    }

    /// Whether the next request is to [replace](Transaction::mark_for_replacement) the object.
    #[must_use]
    pub fn is_marked_for_replacement(&self) -> bool {
        self.marked_for_replacement
    }

    /// A record that has no object yet.
    pub(crate) fn new(
        tx: &mut Transaction<'_>,
        stack: StackId,
        template: TemplateId,
        owner: Option<ResourceId>,
        definition: &Definition,
    ) -> Result<Self, Error> {
        let now = tx.now();
        let mut record = Self {
            id: ResourceId::issue(tx)?,
            stack,
            name: definition.name.clone(),
            resource_type: SmolStr::default(),
            state: Phase::INIT_COMPLETE,
            reason: SmolStr::default(),
            physical_id: None,
            template,
            replaces: None,
            replaced_by: None,
            created_at: now,
            updated_at: now,
            description: SmolStr::default(),
            deletion_policy: DeletionPolicy::default(),
            missing: false,
            marked_for_replacement: false,
            notes: RecordNotes {
                owner,
                ..RecordNotes::default()
            },
        };

        record.redefine(tx, definition);
        Ok(record)
    }

    /// Copies a definition's type, kind, description and policy into the record.
    pub(crate) fn redefine(&mut self, view: &View, definition: &Definition) {
        self.retype(view, definition);
        self.notes.kind = definition.kind;
        self.description = definition.description.clone();
        self.deletion_policy = definition.traits.deletion_policy;
    }

    /// Copies a definition's written and resolved types into the record, masking a secret type.
    pub(crate) fn retype(&mut self, view: &View, definition: &Definition) {
        let written = definition.written_type();
        if definition.has_secret_type || Secret::has(view, self.stack, written) {
            return self.hide_type();
        }
        self.resource_type = written.clone();
        self.notes.resolved_type =
            (definition.written_type.as_ref()).map(|_| definition.resource_type.clone());
    }

    pub(crate) fn hide_type(&mut self) {
        (self.resource_type, self.notes.resolved_type) = (MASK.into(), None);
    }

    /// The key of the object's row, which may not exist yet.
    pub(crate) fn object(&self) -> ObjectId {
        self.notes.object.unwrap_or(ObjectId(self.id))
    }

    pub(crate) fn owner<'a>(&self, view: &'a View) -> Option<&'a Row<Self>> {
        view.peek(&self.notes.owner?)
    }

    /// The live group that the record is a member of, if any.
    pub(crate) fn group(&self, view: &View) -> Option<ResourceId> {
        let owner = self.owner(view)?;
        (owner.notes.kind == Kind::Group && owner.is_live()).then_some(owner.id)
    }

    /// The record's owners, from the nearest to the outermost.
    pub(crate) fn owners<'a>(&self, view: &'a View) -> impl Iterator<Item = &'a Row<Self>> {
        // `take` ends the walk even if damaged rows own each other.
        std::iter::successors(self.owner(view), |record| record.owner(view)).take(self.name.len())
    }

    /// The records of a tree, oldest first.
    pub(crate) fn in_tree(
        view: &View,
        stack: StackId,
    ) -> impl DoubleEndedIterator<Item = &Row<Self>> {
        view.lookup(Self::BY_STACK, &stack)
    }

    /// The records whose paths go through `owner`.
    pub(crate) fn under<'a>(
        view: &'a View,
        stack: StackId,
        owner: &str,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        let paths = paths_under(owner);
        view.lookup_range(Self::BY_NAME, (stack, paths.start)..(stack, paths.end))
    }

    /// The live records of one name, oldest first.
    pub(crate) fn named<'a>(
        view: &'a View,
        stack: StackId,
        name: &SmolStr,
    ) -> impl DoubleEndedIterator<Item = &'a Row<Self>> + use<'a> {
        let records = view.lookup(Self::BY_NAME, &(stack, name.clone()));
        records.filter(|record| record.is_live())
    }

    /// The live records that point at an object.
    pub(crate) fn of_object(
        view: &View,
        object: ObjectId,
    ) -> impl DoubleEndedIterator<Item = &Row<Self>> {
        let joined = view.lookup_range(Self::JOINED, (object, false)..=(object, true));
        Self::first_of(view, object).into_iter().chain(joined)
    }

    /// The records of an object that have an action in flight.
    pub(crate) fn busy_on(view: &View, object: ObjectId) -> impl Iterator<Item = &Row<Self>> {
        let first = Self::first_of(view, object).filter(|record| record.is_busy());
        (first.into_iter()).chain(view.lookup(Self::JOINED, &(object, true)))
    }

    fn first_of(view: &View, object: ObjectId) -> Option<&Row<Self>> {
        (view.peek::<Self>(&object.0))
            .filter(|record| record.is_live() && record.object() == object)
    }

    pub(crate) fn is_live(&self) -> bool {
        self.state != Phase::DELETE_COMPLETE
    }

    /// Whether an action on the record is in flight.
    pub(crate) fn is_busy(&self) -> bool {
        self.state.is_in_progress() && self.notes.kind == Kind::Host
    }

    /// Whether the object was created successfully and has not been given up. This stays true after
    /// a failed update, which can be repaired, and after a failed check.
    pub(crate) fn is_created(&self) -> bool {
        match self.state.operation {
            Operation::Create => self.state == Phase::CREATE_COMPLETE,
            Operation::Update | Operation::Check => true,
            Operation::Delete => self.state == Phase::DELETE_FAILED && self.notes.made_way,
            Operation::Init | Operation::Rollback => false,
        }
    }

    /// Whether the object can keep serving its name.
    pub(crate) fn is_healthy(&self) -> bool {
        self.is_created() && !self.missing && !self.marked_for_replacement
    }
}

impl Record for Resource {
    const TABLE: &'static str = "resources";
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_STACK).add(Self::BY_NAME);
        indexes.add(Self::LIVE_BY_OWNER).add(Self::JOINED);
    }
}
