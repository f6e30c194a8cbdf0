//! The stored record of one resource.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::model::{MASK, Member, Operation, Phase, Secret, is_default};
use crate::stack::template::{Definition, DeletionPolicy, Kind, name_of, paths_under};
use crate::stack::{ObjectId, ResourceId, StackId, TemplateId};
use crate::store::{Index, Indexes, Record, Row, Timestamp, Transaction, View};

/// The record of one object that a stack has, had or is about to have. While a resource is being
/// replaced, several records share its name.
///
/// It holds no properties or attributes: those are its [`ResourceValues`](crate::ResourceValues).
/// [`View::resources`](crate::View::resources) lists records.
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
    /// The type as it may be shown. The one that actions use is its object's.
    pub(crate) resource_type: SmolStr,
    pub(crate) state: Phase,
    pub(crate) reason: SmolStr,
    /// The id as it may be shown. The one that actions and references use is its object's.
    pub(crate) physical_id: Option<SmolStr>,
    /// The template under which it was last acted on. Being found unchanged is not recorded.
    pub(crate) template: TemplateId,
    pub(crate) replaces: Option<ResourceId>,
    pub(crate) replaced_by: Option<ResourceId>,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
    #[serde(default)]
    pub(crate) description: SmolStr,
    /// The policy in its own template. The policy in force is its object's.
    #[serde(default)]
    pub(crate) deletion_policy: DeletionPolicy,
    #[serde(default)]
    pub(crate) missing: bool,
    #[serde(default)]
    pub(crate) marked_for_replacement: bool,
    /// Only the last field can be left out, or a format without names would shift the others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) notes: RecordNotes,
}

/// What the engine has to remember of a record now and then.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecordNotes {
    /// The traversal in which it was marked, whose request does not act on that.
    pub(crate) marked_in: u64,
    pub(crate) kind: Kind,
    /// The record whose nested stack it is in. That is listed for as long as this one is.
    pub(crate) owner: Option<ResourceId>,
    /// Its type after the registry, if that is another.
    pub(crate) resolved_type: Option<SmolStr>,
    /// Its object, if another record had that first.
    pub(crate) object: Option<ObjectId>,
    /// Whether it has its object by `external_id`.
    pub(crate) is_external: bool,
    /// Whether its last delete only made way for a replacement. If that failed, it can serve again.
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

    /// The live records whose objects another record had first, by whether they are busy.
    const JOINED: Index<Self, (ObjectId, bool)> = Index::optional("joined", |record| {
        let object = record.notes.object.filter(|_| record.is_live())?;
        Some((object, record.is_busy()))
    });

    /// The record's id.
    #[must_use]
    pub fn id(&self) -> &ResourceId {
        &self.id
    }

    /// The stack that it belongs to or, if that is nested, the root of its tree.
    #[must_use]
    pub fn stack(&self) -> &StackId {
        &self.stack
    }

    /// Its name in the template.
    #[must_use]
    pub fn name(&self) -> &str {
        name_of(&self.name)
    }

    /// That name after those of its owners, as in `web/0/disk`. It is what serializes as `name`.
    #[must_use]
    pub fn path(&self) -> &str {
        &self.name
    }

    /// Its type, as the template writes it. A type that comes from a hidden parameter is masked.
    #[must_use]
    pub fn resource_type(&self) -> &str {
        &self.resource_type
    }

    /// Its type after an [environment](crate::Environment)'s registry. That is what its actions have, and
    /// it never changes once one is claimed.
    #[must_use]
    pub fn resolved_type(&self) -> &str {
        self.resolved()
    }

    pub(crate) fn resolved(&self) -> &SmolStr {
        (self.notes.resolved_type.as_ref()).unwrap_or(&self.resource_type)
    }

    /// What was last done to it, and how far that got.
    #[must_use]
    pub fn state(&self) -> Phase {
        self.state
    }

    /// Why it failed, is replaced or went without a delete; otherwise empty. The host's reason may
    /// be [withheld](View::withheld_reason).
    #[must_use]
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The host's id for the object, with any [hidden](crate::ParameterSpec::hidden) value masked.
    #[must_use]
    pub fn physical_id(&self) -> Option<&str> {
        self.physical_id.as_deref()
    }

    /// The record that it was made to replace, which may be gone.
    #[must_use]
    pub fn replaces(&self) -> Option<&ResourceId> {
        self.replaces.as_ref()
    }

    /// The record that was made to replace it.
    #[must_use]
    pub fn replaced_by(&self) -> Option<&ResourceId> {
        self.replaced_by.as_ref()
    }

    /// When the record was made.
    #[must_use]
    pub fn created_at(&self) -> Timestamp {
        self.created_at
    }

    /// When its state last changed.
    #[must_use]
    pub fn updated_at(&self) -> Timestamp {
        self.updated_at
    }

    /// Whether the host has said that its object is gone. The next request makes another.
    #[must_use]
    pub fn is_missing(&self) -> bool {
        self.missing
    }

    /// Whether the next request is to [replace](Transaction::mark_for_replacement) it.
    #[must_use]
    pub fn is_marked_for_replacement(&self) -> bool {
        self.marked_for_replacement
    }

    /// A record that has no object yet.
    pub(crate) fn new(
        tx: &mut Transaction<'_>,
        stack: StackId,
        template: TemplateId,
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
            notes: RecordNotes::default(),
        };
        record.notes.owner = Member::serving_owner(tx, stack, &record.name);
        record.redefine(tx, definition);
        Ok(record)
    }

    /// Takes all that a listing shows of a definition.
    pub(crate) fn redefine(&mut self, view: &View, definition: &Definition) {
        self.retype(view, definition);
        self.notes.kind = definition.kind;
        self.description = definition.description.clone();
        self.deletion_policy = definition.traits.deletion_policy;
    }

    /// Takes a definition's type, as it is written and as it is resolved.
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

    /// Where its object's row is, once it has one.
    pub(crate) fn object(&self) -> ObjectId {
        self.notes.object.unwrap_or(ObjectId(self.id))
    }

    pub(crate) fn owner<'a>(&self, view: &'a View) -> Option<&'a Row<Self>> {
        view.peek(&self.notes.owner?)
    }

    /// The group that it is a member of, while that is live.
    pub(crate) fn group(&self, view: &View) -> Option<ResourceId> {
        let owner = self.owner(view)?;
        (owner.notes.kind == Kind::Group && owner.is_live()).then_some(owner.id)
    }

    /// Its owners, from the nearest up to the root's.
    pub(crate) fn owners<'a>(&self, view: &'a View) -> impl Iterator<Item = &'a Row<Self>> {
        // The bound holds even if damaged rows own each other.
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

    /// Whether an action on it is in flight.
    pub(crate) fn is_busy(&self) -> bool {
        self.state.is_in_progress() && self.notes.kind == Kind::Host
    }

    /// Whether its object was made whole, and has not been given up. A failed update leaves one that can
    /// be mended, and a failed check says nothing about it.
    pub(crate) fn is_created(&self) -> bool {
        match self.state.operation {
            Operation::Create => self.state == Phase::CREATE_COMPLETE,
            Operation::Update | Operation::Check => true,
            Operation::Delete => self.state == Phase::DELETE_FAILED && self.notes.made_way,
            Operation::Init | Operation::Rollback => false,
        }
    }

    /// Whether its object may go on serving its name.
    pub(crate) fn is_healthy(&self) -> bool {
        self.is_created() && !self.missing && !self.marked_for_replacement
    }

    pub(crate) fn is_serving(&self, view: &View) -> bool {
        let member = Member::of(view, self.stack, &self.name);
        member.is_some_and(|member| member.serving == Some(self.id))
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
