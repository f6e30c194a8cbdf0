//! The outputs and parameters of a stack's current template. Values are given only by name.

use serde_json::Value;
use smol_str::SmolStr;

use super::plan::Choice;
use super::stored::{StoredOutput, StoredTemplate};
use super::template::Resolver;
use super::{Resource, ResourceValues, StackError, StackId, owned_by};
use crate::Error;
use crate::store::View;

impl View {
    /// The name and description of each output of a stack's current template, by name.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`].
    pub fn outputs<'a>(
        &'a self,
        stack: &StackId,
    ) -> Result<impl Iterator<Item = (&'a str, &'a str)> + use<'a>, Error> {
        let template = self.stack(stack)?.template.into_iter();
        let outputs = template.flat_map(|id| owned_by::<StoredOutput, _, _>(self, &id));
        Ok(outputs.map(|output| (output.name.as_str(), output.description.as_str())))
    }

    /// Resolves one output against the attributes last reported. It may be a secret. While a
    /// replacement is not yet created, it reads the object that is being replaced.
    ///
    /// ```
    /// use orchstate::{Expr, Outcome, OutputSpec, ResourceSpec, StackSpec, State, Template};
    ///
    /// let state = State::new();
    /// let template = Template::new()
    ///     .resource("web", ResourceSpec::new("Server"))
    ///     .output("address", OutputSpec::new(Expr::attribute("web", "ip")));
    /// let stack = state.transact(|tx| tx.create_stack("web", StackSpec::new(template)))?;
    /// assert!(state.snapshot().output(&stack, "address").is_err());
    ///
    /// let action = state.transact(|tx| tx.claim_actions(1))?.remove(0);
    /// let outcome = Outcome::created("vm-1").attribute("ip", "10.0.0.5");
    /// state.transact(|tx| tx.report(action.id(), outcome))?;
    /// assert_eq!(state.snapshot().output(&stack, "address")?, "10.0.0.5");
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`], [`StackError::NotInStack`] and [`StackError::Unresolved`].
    pub fn output(&self, stack: &StackId, name: &str) -> Result<Value, Error> {
        let template = self.stack(stack)?.template;
        let output = template.and_then(|id| self.peek::<StoredOutput>(&(id, name.into())));
        let output = output.ok_or_else(|| StackError::not_in(stack, "output", name))?;
        let mut resolver = Resolver::new(self.setting(), |name: &SmolStr| {
            Some(in_service(self, *stack, name)?.target())
        });
        let value = resolver.value(&output.value);
        Ok(value.map_err(|cause| StackError::Unresolved {
            output: name.into(),
            cause,
        })?)
    }

    /// The value that one parameter of a stack's current template has, hidden or not.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`] and [`StackError::NotInStack`].
    pub fn stack_parameter(&self, stack: &StackId, name: &str) -> Result<Value, Error> {
        let template = self.stack(stack)?.template;
        let value = template.and_then(|id| self.peek::<StoredTemplate>(&id)?.parameters.get(name));
        Ok((value.cloned()).ok_or_else(|| StackError::not_in(stack, "parameter", name))?)
    }
}

/// The values of the record that serves a name or, if that has no usable object, of the newest
/// one that has.
fn in_service<'a>(view: &'a View, stack: StackId, name: &SmolStr) -> Option<&'a ResourceValues> {
    let usable = (view.lookup(Resource::BY_NAME, &(stack, name.clone())))
        .filter(|record| !record.is_spoiled())
        .filter_map(|record| Some((record, view.peek::<ResourceValues>(&record.id)?)));
    let (_, values) = usable.max_by_key(|(record, _)| (Choice::is(view, record), record.id))?;
    Some(values)
}
