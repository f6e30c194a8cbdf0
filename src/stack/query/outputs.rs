//! Reads outputs, templates, parameters and resource values. These may hold secrets, so listings do
//! not include them.

use serde_json::Value;

use super::tree::StackLocation;
use crate::Error;
use crate::stack::data::DataMap;
use crate::stack::model::{InService, Member, Object, Output, Presence, owned_by};
use crate::stack::template::{Kind, Resolver, Tolerance};
use crate::stack::{Resource, ResourceId, ResourceValues, StackError, StackId, Template, upgrade};
use crate::store::{Row, View};

/// # Stacks: outputs, templates and values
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
        let view = upgrade::current(self)?;
        let nested = StackLocation::find(view, stack)?.nested.into_iter();
        let nested = nested.flat_map(|(nested, _)| &nested.outputs);
        let of_root = owned_by::<Output, _, _>(view, stack);
        let of_root = of_root.map(|output| (output.name.as_str(), output.description.as_str()));
        Ok(of_root.chain(nested.map(|output| (output.name.as_str(), output.description.as_str()))))
    }

    /// Resolves one output against the attributes last reported. The value may be a secret. Until a
    /// replacement has been created, the output reads the old object.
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
        let view = upgrade::current(self)?;
        let StackLocation { root, nested } = StackLocation::find(view, stack)?;
        let output = match &nested {
            Some((nested, _)) => (nested.outputs.iter().find(|output| output.name == name))
                .map(|output| &output.value),
            None => (view.peek::<Output>(&(root.id, name.into()))).map(|output| &output.value),
        };
        let output = output.ok_or_else(|| StackError::not_in(stack, "output", name))?;
        let stored = InService::new(view, root.id, nested.as_ref().map(|(_, owner)| owner));
        let mut resolver = Resolver::new(view.setting(), &stored, Tolerance::None);
        let value = resolver.value(output).map(|value| value.to_json());
        Ok(value.map_err(|cause| StackError::Unresolved {
            output: name.into(),
            cause,
        })?)
    }

    /// A stack's current template, **with the defaults of hidden parameters**. For a root, this is
    /// the template that a [patch](crate::Transaction::patch_stack) keeps.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`] and [`StackError::NoTemplate`].
    pub fn stack_template(&self, stack: &StackId) -> Result<Template, Error> {
        let view = upgrade::current(self)?;
        let StackLocation { root, nested } = StackLocation::find(view, stack)?;
        let Some((_, owner)) = nested else {
            return root.stored_template(view);
        };
        let member = Member::of(view, root.id, &owner.name);
        let member = member.filter(|member| {
            member.serving == Some(owner.id) && member.definition.kind == Kind::Template
        });
        let nesting = member.and_then(|member| member.definition.nesting.as_ref());
        let (submission, nesting) =
            (root.submission(view).zip(nesting)).ok_or(StackError::NoTemplate { stack: *stack })?;
        Ok(Template::clone(
            &*submission.library.template(&nesting.file, view.setting())?,
        ))
    }

    /// The value of one parameter of a stack's current template, even if the parameter is hidden.
    ///
    /// # Errors
    ///
    /// [`StackError::StackNotFound`] and [`StackError::NotInStack`].
    pub fn stack_parameter(&self, stack: &StackId, name: &str) -> Result<Value, Error> {
        let view = upgrade::current(self)?;
        let StackLocation { root, nested } = StackLocation::find(view, stack)?;
        let parameters = (nested.map(|(nested, _)| &nested.parameters))
            .or(root.submission(view).map(|template| &template.parameters));
        let value = parameters.and_then(|parameters| parameters.data().get(name));
        let value = value.ok_or_else(|| StackError::not_in(stack, "parameter", name))?;
        Ok(value.to_json())
    }

    /// The properties, metadata and attributes of a record's object. For an owner, the attributes
    /// are those that the template reads and that the nested stack can provide so far.
    ///
    /// # Errors
    ///
    /// [`StackError::NoValues`] if the record's create has not been reported, or the record is
    /// gone.
    pub fn resource_values(&self, id: &ResourceId) -> Result<Row<ResourceValues>, Error> {
        let view = upgrade::current(self)?;
        let object = Object::of(view, id).filter(|object| object.presence != Presence::Expected);
        let found = view.peek::<Resource>(id).zip(object);
        let (record, object) = found.ok_or(StackError::NoValues { resource: *id })?;
        // Return a copy, so that the expanded JSON is not cached in the stored row.
        let mut values = Object::clone(object);
        let member = Member::of(view, record.stack, &record.name);
        if let Some(member) = member.filter(|_| object.kind.is_owner()) {
            let stored = InService::new(view, record.stack, Some(record));
            let mut resolver = Resolver::new(view.setting(), &stored, Tolerance::None);
            let read = resolver.readable_of_owner(&record.name, &member.definition.attributes_read);
            values.attributes = DataMap::new(read);
        }
        Ok(object.with_record(values))
    }
}
