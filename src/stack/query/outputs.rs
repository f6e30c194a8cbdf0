//! The outputs and parameters of a stack's current template. Values are given only by name.

use serde_json::Value;
use smol_str::SmolStr;

use super::tree::Located;
use crate::Error;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::owned_by;
use crate::stack::model::template::items::{Output, Submission};
use crate::stack::model::template::member::Member;
use crate::stack::template::Resolver;
use crate::stack::{Progress, Resource, ResourceValues, Stack, StackError, StackId, format1};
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
        let Located { root, nested } = Located::find(self, stack)?;
        let outputs = owned_by::<Output, _, _>(self, stack)
            .map(|it| (it.name.as_str(), it.description.as_str()));
        let old = nested
            .is_none()
            .then(|| format1::outputs(self, &root))
            .into_iter()
            .flatten();
        let nested = nested
            .into_iter()
            .flat_map(|(it, _)| &it.outputs)
            .map(|it| (it.name.as_str(), it.description.as_str()));
        Ok(outputs.chain(old).chain(nested))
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
        let Located { root, nested } = Located::find(self, stack)?;
        let output = match nested {
            Some((nested, _)) => nested
                .outputs
                .iter()
                .find(|it| it.name == name)
                .map(|it| &it.value),
            None => (self
                .peek::<Output>(&(root.id, name.into()))
                .map(|it| &it.value))
            .or_else(|| format1::output(self, &root, name)),
        };
        let output = output.ok_or_else(|| StackError::not_in(stack, "output", name))?;
        let mut resolver = Resolver::new(self.setting(), |name: &SmolStr| {
            Some(in_service(self, &root, name)?.target())
        });
        let value = resolver.value(output).map(|value| value.to_json());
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
        let Located { root, nested } = Located::find(self, stack)?;
        let template = root.template.and_then(|id| self.peek::<Submission>(&id));
        let parameters = nested
            .map(|(it, _)| &it.parameters)
            .or(template.map(|it| &it.parameters));
        let parameters = parameters.or_else(|| format1::parameters(self, &root));
        let value = parameters.and_then(|parameters| parameters.data().get(name));
        Ok(value
            .ok_or_else(|| StackError::not_in(stack, "parameter", name))?
            .to_json())
    }
}

/// The values of the record that serves a name or, if that has no usable object, of the newest
/// one that has.
fn in_service<'a>(view: &'a View, stack: &Stack, name: &SmolStr) -> Option<&'a ResourceValues> {
    let serving = Member::of(view, stack.id, name).and_then(|member| member.serving);
    let serving = serving.or_else(|| format1::serving(view, stack, name));
    // An owner whose create is tried again shows as an update, though it was never complete.
    let was_complete = |record: &Resource| {
        let required = view.peek::<Requirements>(&record.id);
        !record.notes.kind.is_owner()
            || record.state.progress == Progress::Complete
            || required.is_some_and(|it| !it.inside.is_empty())
    };
    let record = Resource::named(view, stack.id, name)
        .filter(|record| record.is_created() && !record.missing)
        .max_by_key(|record| (was_complete(record), Some(record.id) == serving, record.id))?;
    view.peek(&record.id).map(|values| &**values)
}
