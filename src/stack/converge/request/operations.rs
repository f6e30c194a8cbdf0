//! The public operations that make requests of a stack.

use std::borrow::Cow;
use std::time::Duration;

use smol_str::{SmolStr, format_smolstr};

use crate::Error;
use crate::stack::converge::entry::operate;
use crate::stack::converge::request::accept::{CANCELLED, RequestKind};
use crate::stack::converge::traversal::Traversal;

use crate::stack::model::Request;
use crate::stack::{Phase, Progress, Stack, StackError, StackId, StackPatch, StackSpec, upgrade};
use crate::store::Transaction;

/// # Stacks: requests
impl Transaction<'_> {
    /// Checks a template and starts to create its resources, as [actions](Self::claim_actions).
    ///
    /// # Errors
    ///
    /// [`StackError::Malformed`] unless the name is a letter followed by at most 254 letters,
    /// digits, `_`, `.` or `-`; [`StackError::NameTaken`]; and a
    /// [`TemplateError`](crate::TemplateError).
    pub fn create_stack(&mut self, name: &str, spec: StackSpec) -> Result<StackId, Error> {
        check_stack_name(name)?;
        if let Ok(holder) = self.stack_named(name) {
            let (name, holder) = (name.into(), holder.id);
            return Err(StackError::NameTaken { name, holder }.into());
        }
        self.atomically(|tx| {
            upgrade::ensure(tx)?;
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
            let (id, request) = (stack.id, Request::new(stack.id, stack.state, 0));
            let mut traversal = Traversal::new(tx, stack, request);
            traversal.accept(RequestKind::Create(Cow::Owned(spec)))?;
            traversal.finish().map(|()| id)
        })
    }

    /// Starts to update a stack to another template, or tries the same template again.
    ///
    /// The update supersedes any request in progress, and withdraws that request's unclaimed
    /// actions. Actions in flight are left to finish, and only their dependents wait for them.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`], [`StackError::WrongState`] once a delete has begun, and a
    /// [`TemplateError`](crate::TemplateError).
    pub fn update_stack(&mut self, id: &StackId, spec: StackSpec) -> Result<(), Error> {
        make_request(self, id, RequestKind::Update(Cow::Owned(spec)))
    }

    /// Like [`update_stack`](Self::update_stack), but applies a patch to the stack's current
    /// template, files, environments and parameters. After a rollback, the patch applies to what
    /// the stack rolled back to.
    ///
    /// # Errors
    ///
    /// The errors of `update_stack`, and [`StackError::NoTemplate`] if neither the stack nor the
    /// patch has a template.
    pub fn patch_stack(&mut self, id: &StackId, patch: StackPatch) -> Result<(), Error> {
        make_request(self, id, RequestKind::Patch(Cow::Owned(patch)))
    }

    /// Fails a create, an update or a drift check that is in progress, and leaves its resources as
    /// they are. Actions in flight must still be reported.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`], and [`StackError::WrongState`] in any other state.
    pub fn cancel_stack(&mut self, id: &StackId) -> Result<(), Error> {
        operate(self, id, "cancel", |traversal| {
            match traversal.stack.state {
                Phase::CREATE_IN_PROGRESS | Phase::UPDATE_IN_PROGRESS => {
                    traversal.end_request(Progress::Failed, CANCELLED)
                }
                Phase::CHECK_IN_PROGRESS => traversal.enter_state(Phase::CHECK_FAILED, CANCELLED),
                _ => Err(traversal.stack.refuse("cancel")),
            }
        })
    }

    /// Undoes a create or an update that is in progress or has failed. The stack goes back to the
    /// last template that it reached before that request, or to an empty one.
    ///
    /// Only objects that the request made are deleted. Other objects that the template does not
    /// name stay listed until a later request. After `ROLLBACK_FAILED`, this call resumes the
    /// failed rollback.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`], and [`StackError::WrongState`] in any other state.
    pub fn roll_back_stack(&mut self, id: &StackId) -> Result<(), Error> {
        make_request(self, id, RequestKind::RollBack)
    }

    /// Repeats the last request if it failed or was rolled back, with the same template,
    /// parameters, rollback setting and timeout. After `ROLLBACK_FAILED`, this call retries the
    /// rollback.
    ///
    /// ```
    /// use orchstate::{Outcome, Phase, ResourceSpec, StackSpec, State, Template};
    ///
    /// let state = State::new();
    /// let template = Template::new().resource("db", ResourceSpec::new("Server"));
    /// let stack = state.transact(|tx| tx.create_stack("shop", StackSpec::new(template)))?;
    /// let action = state.transact(|tx| tx.claim_actions(1))?.remove(0);
    /// state.transact(|tx| tx.report(action.id(), Outcome::failed("no quota")))?;
    ///
    /// state.transact(|tx| tx.retry_stack(&stack))?;
    /// assert_eq!(state.snapshot().stack(&stack)?.state(), Phase::CREATE_IN_PROGRESS);
    /// assert_eq!(state.transact(|tx| tx.claim_actions(1))?[0].name(), "db");
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`], and [`StackError::WrongState`] if the last request is in
    /// progress or has succeeded.
    pub fn retry_stack(&mut self, id: &StackId) -> Result<(), Error> {
        make_request(self, id, RequestKind::Retry)
    }

    /// Starts an update to the template and parameters that the stack already has. It makes
    /// missing objects again, replaces marked ones, and updates the readers of attributes that
    /// have drifted.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`], and [`StackError::WrongState`] unless the last request is
    /// complete. After a failed request, [`retry_stack`](Self::retry_stack) does all this too.
    pub fn repair_stack(&mut self, id: &StackId) -> Result<(), Error> {
        make_request(self, id, RequestKind::Repair)
    }

    /// Starts a drift check: each object gets a [`Check`](crate::ActionKind::Check), which
    /// refreshes its attributes or finds it [missing](crate::Resource::is_missing). No object is
    /// changed.
    ///
    /// If any object is missing or cannot be looked up, the stack ends as `CHECK_FAILED`. Otherwise
    /// it ends as `CHECK_COMPLETE`, or returns to its failed state if its last request failed.
    ///
    /// ```
    /// use orchstate::{ActionKind, Outcome, Phase, ResourceSpec, StackSpec, State, Template};
    ///
    /// let state = State::new();
    /// let answer = |outcome| {
    ///     let action = state.transact(|tx| tx.claim_actions(1))?.remove(0);
    ///     state.transact(|tx| tx.report(action.id(), outcome)).map(|()| action.kind())
    /// };
    /// let template = Template::new().resource("web", ResourceSpec::new("Server"));
    /// let stack = state.transact(|tx| tx.create_stack("shop", StackSpec::new(template)))?;
    /// answer(Outcome::created("vm-1"))?;
    ///
    /// state.transact(|tx| tx.check_stack(&stack))?;
    /// assert_eq!(answer(Outcome::missing())?, ActionKind::Check);
    /// assert_eq!(state.snapshot().stack(&stack)?.state(), Phase::CHECK_FAILED);
    ///
    /// state.transact(|tx| tx.repair_stack(&stack))?;
    /// assert_eq!(answer(Outcome::created("vm-2"))?, ActionKind::Create);
    /// assert_eq!(state.snapshot().stack(&stack)?.state(), Phase::UPDATE_COMPLETE);
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`], and [`StackError::WrongState`] while anything is in progress
    /// or once a delete has begun.
    pub fn check_stack(&mut self, id: &StackId) -> Result<(), Error> {
        operate(self, id, "check", |traversal| traversal.start_check())
    }

    /// Starts to delete a stack's resources, each after everything that uses it. The call is
    /// accepted in any state, and resumes the delete after `DELETE_FAILED`.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`].
    pub fn delete_stack(&mut self, id: &StackId) -> Result<(), Error> {
        delete(self, id, None)
    }

    /// Like [`delete_stack`](Self::delete_stack), with a timeout. [`expire`](Self::expire) fails
    /// the delete if it is still in progress after `timeout`.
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
    let Some(stack) = stack.filter(|stack| stack.deletion.is_none()) else {
        return Ok(());
    };
    operate(tx, &stack.id, "time out", |traversal| {
        let timeout = humantime::format_duration(stack.timeout.unwrap_or_default());
        match traversal.stack.state.is_in_progress() {
            true => traversal.fail(format_smolstr!("it timed out after {timeout}")),
            false => Ok(()),
        }
    })
}

fn make_request(
    tx: &mut Transaction<'_>,
    id: &StackId,
    kind: RequestKind<'_>,
) -> Result<(), Error> {
    operate(tx, id, kind.verb(), |traversal| traversal.accept(kind))
}

fn delete(tx: &mut Transaction<'_>, id: &StackId, timeout: Option<Duration>) -> Result<(), Error> {
    match tx.root_stack(id)?.state {
        Phase::DELETE_COMPLETE => Ok(()),
        _ => make_request(tx, id, RequestKind::Delete(timeout)),
    }
}

fn check_stack_name(name: &str) -> Result<(), StackError> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic());
    if starts_well && name.len() <= 255 && name.chars().all(is_allowed) {
        return Ok(());
    }
    let expected = r#"a letter, then at most 254 letters, digits, "_", "." or "-""#;
    Err(StackError::malformed("stack name", name, expected))
}
