//! The stored record of one resource.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::id::{ResourceId, StackId, TemplateId};
use crate::stack::model::event::StackEvent;
use crate::stack::model::phase::{Operation, Phase};
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::is_default;
use crate::stack::model::secrecy::secrets::Secrets;
use crate::stack::model::template::member::Member;
use crate::stack::model::values::ResourceValues;
use crate::stack::template::owned::{name_of, owner_of};
use crate::stack::template::{Definition, DeletionPolicy, Kind, Secrecy};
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
    pub(crate) resource_type: SmolStr,
    pub(crate) state: Phase,
    pub(crate) reason: SmolStr,
    /// As it may be shown. The one that actions and references use is among its values.
    pub(crate) physical_id: Option<SmolStr>,
    /// The template under which it was last acted on. Being found unchanged is not recorded.
    pub(crate) template: TemplateId,
    pub(crate) replaces: Option<ResourceId>,
    pub(crate) replaced_by: Option<ResourceId>,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
    #[serde(default)]
    pub(crate) description: SmolStr,
    /// The policy in force, which may be that of a template that it has not been brought to.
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
pub(crate) struct RecordNotes {
    /// Whether its deletion policy is newer than the action in flight, whose success must not weaken it.
    pub(crate) policy_is_newer: bool,
    /// The traversal in which it was marked, whose request does not act on that.
    pub(crate) marked_in: u64,
    pub(crate) kind: Kind,
    /// The record whose nested stack it is in. That is listed for as long as this one is.
    pub(crate) owner: Option<ResourceId>,
    /// If the registry has changed its type.
    pub(crate) resolved_type: Option<SmolStr>,
}

impl Resource {
    pub(crate) const BY_STACK: Index<Self, StackId> = Index::new("stack", |record| record.stack);

    pub(crate) const BY_NAME: Index<Self, (StackId, SmolStr)> =
        Index::new("name", |record| (record.stack, record.name.clone()));

    pub(crate) const DELETED: Index<Self, StackId> = Index::optional("deleted", |record| {
        (!record.is_live()).then_some(record.stack)
    });

    pub(crate) const LIVE_BY_OWNER: Index<Self, ResourceId> = Index::optional("owner", |record| {
        record.notes.owner.filter(|_| record.is_live())
    });

    /// The owners that are in progress.
    pub(crate) const OPEN: Index<Self, StackId> = Index::optional("open", |record| {
        (record.notes.kind.is_owner() && record.state.is_in_progress()).then_some(record.stack)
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

    /// Its type, as the template writes it.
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
        self.notes
            .resolved_type
            .as_ref()
            .unwrap_or(&self.resource_type)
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
        let (now, owner) = (tx.now(), Self::owner_for(tx, stack, &definition.name));
        let record = Self {
            id: ResourceId::issue(tx)?,
            stack,
            name: definition.name.clone(),
            resource_type: definition.resource_type.clone(),
            state: Phase::INIT_COMPLETE,
            reason: SmolStr::default(),
            physical_id: None,
            template,
            replaces: None,
            replaced_by: None,
            created_at: now,
            updated_at: now,
            description: definition.description.clone(),
            deletion_policy: definition.traits.deletion_policy,
            missing: false,
            marked_for_replacement: false,
            notes: RecordNotes::default(),
        };
        Ok(record.redefined(template, definition, owner))
    }

    /// The record that serves the owner of a path.
    pub(crate) fn owner_for(view: &View, stack: StackId, path: &str) -> Option<ResourceId> {
        Member::of(view, stack, &owner_of(path)?.into())?.serving
    }

    /// From the nearest up to the root's.
    pub(crate) fn owners<'a>(
        &self,
        view: &'a View,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        let owner = |record: &Self| view.peek::<Self>(&record.notes.owner?);
        std::iter::successors(owner(self), move |record| owner(record)).take(self.name.len())
    }

    /// Its own policy, or a safer one of an owner that is going.
    pub(crate) fn policy_in_force(&self, view: &View) -> DeletionPolicy {
        let going = self.owners(view).filter(|owner| !owner.is_serving(view));
        going.fold(self.deletion_policy, |policy, owner| {
            policy.or_safer(owner.deletion_policy)
        })
    }

    /// The records whose paths go through `owner`.
    pub(crate) fn under<'a>(
        view: &'a View,
        stack: StackId,
        owner: &str,
    ) -> impl Iterator<Item = &'a Row<Self>> + use<'a> {
        let [first, end] =
            ['/', '0'].map(|next| (stack, smol_str::format_smolstr!("{owner}{next}")));
        view.lookup_range(Self::BY_NAME, first..end)
    }

    /// Takes a definition's type, as it is written and as it is resolved.
    pub(crate) fn retype(&mut self, definition: &Definition) {
        self.resource_type = definition.written_type().clone();
        self.notes.resolved_type = definition
            .written_type
            .as_ref()
            .map(|_| definition.resource_type.clone());
    }

    /// A record that has no object of the host's, with the definition that it now has.
    pub(crate) fn redefined(
        mut self,
        template: TemplateId,
        definition: &Definition,
        owner: Option<ResourceId>,
    ) -> Self {
        self.retype(definition);
        (self.notes.kind, self.notes.owner) = (definition.kind, owner);
        Self {
            template,
            description: definition.description.clone(),
            deletion_policy: definition.traits.deletion_policy,
            ..self
        }
    }

    /// Gives the record and its values their physical id.
    pub(crate) fn identify(
        &mut self,
        view: &View,
        values: &mut ResourceValues,
        id: Option<SmolStr>,
    ) {
        self.physical_id = id
            .as_ref()
            .map(|id| Secrets::mask_id(view, &self.stack, id));
        if self.physical_id != id {
            values.secrecy = Secrecy::PhysicalId;
        }
        values.physical_id = id;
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

    /// The live records that name one object, oldest first.
    pub(crate) fn of_object<'a>(
        view: &'a View,
        stack: StackId,
        resource_type: &'a str,
        physical_id: &SmolStr,
    ) -> impl DoubleEndedIterator<Item = &'a Row<Self>> + use<'a> {
        ResourceValues::with_physical_id(view, stack, physical_id)
            .filter_map(|values| view.peek::<Self>(&values.resource))
            .filter(move |record| record.resolved() == resource_type && record.may_have_object())
    }

    /// The other live records that name its object, oldest first.
    pub(crate) fn aliases<'a>(
        &'a self,
        view: &'a View,
    ) -> impl DoubleEndedIterator<Item = &'a Row<Self>> {
        let values = view.peek::<ResourceValues>(&self.id);
        let id = values.and_then(|values| values.physical_id.as_ref());
        (id.filter(|_| self.may_have_object()).into_iter())
            .flat_map(|id| Self::of_object(view, self.stack, self.resolved(), id))
            .filter(|other| other.id != self.id)
    }

    pub(crate) fn is_live(&self) -> bool {
        self.state != Phase::DELETE_COMPLETE
    }

    /// Whether an action on it is in flight.
    pub(crate) fn is_busy(&self) -> bool {
        self.state.is_in_progress() && self.notes.kind == Kind::Host
    }

    pub(crate) fn may_have_object(&self) -> bool {
        self.is_live() && self.state != Phase::INIT_COMPLETE && !self.missing
    }

    /// Whether its object was made whole, and no delete has touched it. A failed update leaves
    /// one that can be mended, and a failed check says nothing about it.
    pub(crate) fn is_created(&self) -> bool {
        match self.state.operation {
            Operation::Create => self.state == Phase::CREATE_COMPLETE,
            Operation::Update | Operation::Check => true,
            Operation::Init | Operation::Rollback | Operation::Delete => false,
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

    /// Puts a policy in force, if it loses less than the one that is.
    pub(crate) fn protect(
        &self,
        tx: &mut Transaction<'_>,
        by: DeletionPolicy,
    ) -> Result<(), Error> {
        if by == DeletionPolicy::Delete {
            return Ok(());
        }
        tx.modify(&self.id, |record: &mut Self| {
            record.deletion_policy = record.deletion_policy.or_safer(by);
            record.notes.policy_is_newer = record.is_busy();
        })
    }

    /// Stores the record in a new state, and gives the number of the event that tells of it.
    pub(crate) fn enter(
        mut self,
        tx: &mut Transaction<'_>,
        state: Phase,
        reason: &str,
    ) -> Result<u64, Error> {
        (self.state, self.reason, self.updated_at) = (state, reason.into(), tx.now());
        if !self.is_live() {
            tx.erase::<Requirements>(&self.id)?;
        }
        let event = StackEvent {
            stack: self.stack,
            sequence: 0,
            time: self.updated_at,
            name: self.name.clone(),
            resource: Some(self.id),
            resource_type: Some(self.resource_type.clone()),
            physical_id: self.physical_id.clone(),
            state,
            reason: self.reason.clone(),
        };
        tx.write(self)?;
        event.append(tx)
    }
}

impl Record for Resource {
    const TABLE: &'static str = "resources";
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes
            .add(Self::BY_STACK)
            .add(Self::BY_NAME)
            .add(Self::DELETED)
            .add(Self::LIVE_BY_OWNER)
            .add(Self::OPEN);
    }
}
