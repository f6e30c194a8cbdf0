//! A stack's own row, and finding stacks.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::model::Phase;
use crate::stack::{StackError, StackId, TemplateId};
use crate::store::{Index, Indexes, Record, Row, Timestamp, View};

/// A named set of resources that converges on a template. The row changes only when a request
/// or a drift check begins or ends.
///
/// ```
/// use orchstate::{Phase, ResourceSpec, StackSpec, State, Template};
///
/// let state = State::new();
/// let template = Template::new().resource("server", ResourceSpec::new("Server"));
/// let id = state.transact(|tx| tx.create_stack("web", StackSpec::new(template)))?;
/// let stack = state.snapshot().stack(&id)?;
/// assert_eq!((stack.name(), stack.state()), ("web", Phase::CREATE_IN_PROGRESS));
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    pub(crate) id: StackId,
    pub(crate) name: SmolStr,
    pub(crate) description: SmolStr,
    pub(crate) state: Phase,
    pub(crate) reason: SmolStr,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
    /// `None` is the empty template, here and in `previous_template`.
    pub(crate) template: Option<TemplateId>,
    /// The template that a rollback would return to. After a rollback, the template that a retry
    /// would apply.
    pub(crate) previous_template: Option<TemplateId>,
    /// The number of the newest traversal. A report uses it to tell whether its action was
    /// superseded.
    pub(crate) traversal: u64,
    pub(crate) rollback: bool,
    pub(crate) timeout: Option<Duration>,
    /// The stack's position in the order of deletions, once it is deleted.
    pub(crate) deletion: Option<u64>,
}

impl Stack {
    pub(crate) const BY_NAME: Index<Self, SmolStr> = Index::optional("name", |stack: &Self| {
        stack.deletion.is_none().then(|| stack.name.clone())
    })
    .unique();

    pub(crate) const BY_DELETION: Index<Self, u64> =
        Index::optional("deletion", |stack| stack.deletion);

    /// The stack's id.
    #[must_use]
    pub fn id(&self) -> &StackId {
        &self.id
    }

    /// The stack's name, which can be reused once the stack is deleted.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The description of the template that the stack was last given or rolled back to.
    #[must_use]
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The newest request or drift check, and how far it has got.
    #[must_use]
    pub fn state(&self) -> Phase {
        self.state
    }

    /// Why the stack failed, was rolled back or kept an object that left its template. Otherwise
    /// this is empty.
    #[must_use]
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// When the stack was created.
    #[must_use]
    pub fn created_at(&self) -> Timestamp {
        self.created_at
    }

    /// When a request last began or ended.
    #[must_use]
    pub fn updated_at(&self) -> Timestamp {
        self.updated_at
    }

    pub(crate) fn refuse(&self, request: &'static str) -> Error {
        Error::Stack(StackError::WrongState {
            request,
            name: self.name.to_string(),
            state: self.state,
        })
    }
}

impl Record for Stack {
    const TABLE: &'static str = "stacks";
    type Key = StackId;

    fn key(&self) -> StackId {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_NAME).add(Self::BY_DELETION);
    }
}

/// # Stacks: finding and listing
impl View {
    /// The stack that has this name now.
    ///
    /// # Errors
    ///
    /// [`StackError::NameNotFound`].
    pub fn stack_named(&self, name: &str) -> Result<Row<Stack>, Error> {
        let found = self.lookup(Stack::BY_NAME, &name.into()).next().cloned();
        Ok(found.ok_or_else(|| StackError::NameNotFound { name: name.into() })?)
    }

    /// Every stack that is neither nested nor `DELETE_COMPLETE`, by name.
    pub fn stacks(&self) -> impl DoubleEndedIterator<Item = &Row<Stack>> {
        self.lookup_range(Stack::BY_NAME, ..)
    }

    /// The deleted stacks that are still [kept](crate::StackLimits::deleted_stacks), in the order
    /// of their deletion.
    pub fn deleted_stacks(&self) -> impl DoubleEndedIterator<Item = &Row<Stack>> {
        self.lookup_range(Stack::BY_DELETION, ..)
    }
}
