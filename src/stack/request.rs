//! What users ask of a stack: create, update, cancel, roll back and delete.

use std::time::Duration;

use smol_str::SmolStr;

use super::stored::StoredTemplate;
use super::template::{Bound, Identity};
use super::traversal::Traversal;
use super::{Operation, Phase, Stack, StackError, StackId, StackSpec};
use crate::Error;
use crate::store::{Transaction, View};

/// The kind of a stack's deadline, whose subject is the stack's id.
pub(crate) const TIMEOUT: &str = "stack";

const CANCELLED: SmolStr = SmolStr::new_static("it was cancelled");

impl Transaction<'_> {
    /// Checks a template and starts to create its resources, as [actions](Self::claim_actions).
    ///
    /// # Errors
    ///
    /// [`StackError::Malformed`] unless the name is a letter followed by at most 254 letters,
    /// digits, `_`, `.` or `-`; [`StackError::NameTaken`]; and a
    /// [`TemplateError`](crate::TemplateError).
    pub fn create_stack(&mut self, name: &str, spec: StackSpec) -> Result<StackId, Error> {
        check_name(name)?;
        if let Ok(holder) = self.stack_named(name) {
            let (name, holder) = (name.into(), holder.id);
            return Err(StackError::NameTaken { name, holder }.into());
        }
        self.atomically(|tx| {
            let now = tx.now();
            let stack = Stack {
                id: StackId::issue(tx)?,
                name: name.into(),
                description: SmolStr::default(),
                state: Phase::INIT_COMPLETE,
                reason: SmolStr::default(),
                created_at: now,
                updated_at: now,
                template: None,
                previous_template: None,
                traversal: 0,
                rollback: false,
                timeout: None,
                deletion: None,
            };
            submit(tx, &stack, Operation::Create, spec)?;
            Ok(stack.id)
        })
    }

    /// Starts to take a stack to another template, or to try the same one again.
    ///
    /// It supersedes any request in progress, whose unclaimed actions are withdrawn. Those in
    /// flight are left to finish, and only what depends on them waits.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`], [`StackError::WrongState`] once a delete has begun, and a
    /// [`TemplateError`](crate::TemplateError).
    pub fn update_stack(&mut self, id: &StackId, spec: StackSpec) -> Result<(), Error> {
        let stack = self.stack(id)?;
        self.atomically(|tx| submit(tx, &stack, Operation::Update, spec))
    }

    /// Fails a create or an update that is in progress, and leaves its resources as they are.
    /// Actions in flight must still be reported.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`], and [`StackError::WrongState`] in any other state.
    pub fn cancel_stack(&mut self, id: &StackId) -> Result<(), Error> {
        let stack = self.stack(id)?;
        if ![Phase::CREATE_IN_PROGRESS, Phase::UPDATE_IN_PROGRESS].contains(&stack.state) {
            return Err(stack.refuse("cancel"));
        }
        self.atomically(|tx| Traversal::new(tx, &stack).cancel(CANCELLED))
    }

    /// Cancels an update that is in progress, and goes back to the template submitted before it.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`], and [`StackError::WrongState`] in any other state.
    pub fn roll_back_stack(&mut self, id: &StackId) -> Result<(), Error> {
        let stack = self.stack(id)?;
        if stack.state != Phase::UPDATE_IN_PROGRESS {
            return Err(stack.refuse("roll back"));
        }
        self.atomically(|tx| {
            let mut traversal = Traversal::new(tx, &stack);
            traversal.roll_back(CANCELLED)?;
            traversal.advance()
        })
    }

    /// Starts to delete a stack's resources, each after all that use it. It is accepted in any
    /// state, and is the way to go on after `DELETE_FAILED`.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`].
    pub fn delete_stack(&mut self, id: &StackId) -> Result<(), Error> {
        delete(self, id, None)
    }

    /// [`delete_stack`](Self::delete_stack), which [`expire`](Self::expire) fails if it is still
    /// in progress after `timeout`.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`].
    pub fn delete_stack_within(&mut self, id: &StackId, timeout: Duration) -> Result<(), Error> {
        delete(self, id, Some(timeout))
    }
}

/// Fails the stack whose deadline has come.
pub(crate) fn time_out(tx: &mut Transaction<'_>, subject: &str) -> Result<(), Error> {
    let stack = subject.parse().ok().and_then(|id| tx.get::<Stack>(&id));
    let Some(stack) = stack.filter(|stack| stack.state.is_in_progress()) else {
        return Ok(());
    };
    let timeout = humantime::format_duration(stack.timeout.unwrap_or_default());
    let mut traversal = Traversal::new(tx, &stack);
    traversal.fail(smol_str::format_smolstr!("it timed out after {timeout}"))?;
    traversal.advance()
}

/// Checks that a stack can take `spec`, and fills in its parameters.
pub(super) fn admit(view: &View, stack: &Stack, spec: &StackSpec) -> Result<Bound, Error> {
    if stack.state.operation == Operation::Delete {
        return Err(stack.refuse("update"));
    }
    let (id, name) = (stack.id, stack.name.as_str());
    let bound = spec.bind(Identity { id, name }, view.setting())?;
    if let Some(current) = stack.template.and_then(|id| view.peek(&id)) {
        StoredTemplate::check_successor(current, &bound)?;
    }
    Ok(bound)
}

fn submit(
    tx: &mut Transaction<'_>,
    stack: &Stack,
    operation: Operation,
    spec: StackSpec,
) -> Result<(), Error> {
    let (bound, policy) = (admit(tx, stack, &spec)?, (spec.rollback, spec.timeout));
    // A large template need not be held while its graph is built.
    drop(spec);
    let template = StoredTemplate::store(tx, stack.id, bound)?;
    let mut traversal = Traversal::new(tx, stack);
    (traversal.stack.rollback, traversal.stack.timeout) = policy;
    traversal.start(operation, Some(template), SmolStr::default())?;
    traversal.advance()
}

fn delete(tx: &mut Transaction<'_>, id: &StackId, timeout: Option<Duration>) -> Result<(), Error> {
    let stack = tx.stack(id)?;
    if stack.state == Phase::DELETE_COMPLETE {
        return Ok(());
    }
    tx.atomically(|tx| {
        let mut traversal = Traversal::new(tx, &stack);
        (traversal.stack.rollback, traversal.stack.timeout) = (false, timeout);
        traversal.start(Operation::Delete, None, SmolStr::default())?;
        traversal.advance()
    })
}

fn check_name(name: &str) -> Result<(), StackError> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic());
    if starts_well && name.len() <= 255 && name.chars().all(is_allowed) {
        return Ok(());
    }
    let expected = r#"a letter, then at most 254 letters, digits, "_", "." or "-""#;
    Err(StackError::malformed("stack name", name, expected))
}
