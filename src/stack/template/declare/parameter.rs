//! Parameters as a template declares them.

use std::sync::OnceLock;

use serde_json::Value;

use super::pattern::PatternCache;
use super::shallow::{Shallow, limit_depth};
use crate::stack::data::{Data, MAX_DEPTH};
use crate::stack::template::derived::Derived;
use crate::stack::template::footprint::Budget;
use crate::stack::template::{ParameterConstraint, ParameterType, TemplateFault};

/// One parameter of a [`Template`](crate::Template). Its `Debug` output shows no value.
///
/// ```
/// use orchstate::{ParameterConstraint, ParameterSpec, ParameterType, StackSpec, Template};
///
/// let port = ParameterSpec::new(ParameterType::Number)
///     .default(8080)
///     .constraint(ParameterConstraint::Range { min: Some(1.0), max: Some(65535.0) });
/// let spec = StackSpec::new(Template::new().parameter("port", port)).parameter("port", "70000");
/// assert_eq!(
///     spec.graph().unwrap_err().to_string(),
///     r#"invalid parameter "port": its value must be from 1 to 65535"#,
/// );
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct ParameterSpec {
    parameter_type: ParameterType,
    description: String,
    pub(crate) default: Option<Shallow>,
    pub(in crate::stack::template) written_default: Derived<OnceLock<Data>>,
    hidden: bool,
    immutable: bool,
    constraints: Vec<ParameterConstraint>,
    /// A cache for each constraint's compiled pattern, in the order of `constraints`.
    pattern_caches: Derived<OnceLock<Vec<PatternCache>>>,
}

impl ParameterSpec {
    /// A parameter of a type, with no default.
    pub fn new(parameter_type: ParameterType) -> Self {
        Self {
            parameter_type,
            description: String::new(),
            default: None,
            hidden: false,
            immutable: false,
            constraints: Vec::new(),
            written_default: Derived::default(),
            pattern_caches: Derived::default(),
        }
    }

    /// Sets the description.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// Sets the value to use when none is given. Null means that there is no default.
    pub fn default(mut self, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.written_default = Derived::default();
        self.default = (!value.is_null()).then(|| Shallow::new(value));
        self
    }

    /// Marks the value as a secret. If a resource that depends on the value fails, the host's
    /// reason is [withheld](crate::View::withheld_reason). Any copy of the value in a physical id
    /// is masked.
    pub fn hidden(mut self, hidden: bool) -> Self {
        self.hidden = hidden;
        self
    }

    /// Refuses any update that changes the value.
    pub fn immutable(mut self, immutable: bool) -> Self {
        self.immutable = immutable;
        self
    }

    /// Adds a constraint.
    pub fn constraint(mut self, mut constraint: ParameterConstraint) -> Self {
        if let ParameterConstraint::AllowedValues(allowed) = &mut constraint {
            // A parameter value this deep is refused earlier, so it could never match.
            let shallow = allowed.drain(..).filter_map(|v| limit_depth(v, MAX_DEPTH));
            *allowed = shallow.collect();
        }
        self.pattern_caches = Derived::default();
        self.constraints.push(constraint);
        self
    }

    /// The declared type.
    #[must_use]
    pub fn parameter_type(&self) -> ParameterType {
        self.parameter_type
    }

    /// The description, to show when asking for a value.
    #[must_use]
    pub fn help(&self) -> &str {
        &self.description
    }

    /// The default as the template gives it, before it is converted to the declared type.
    #[must_use]
    pub fn default_value(&self) -> Option<&Value> {
        self.default.as_ref()?.within(MAX_DEPTH)
    }

    /// Whether the value is a secret.
    #[must_use]
    pub fn is_hidden(&self) -> bool {
        self.hidden
    }

    /// Whether an update must keep the value.
    #[must_use]
    pub fn is_immutable(&self) -> bool {
        self.immutable
    }

    /// All constraints, including those that the host must check.
    #[must_use]
    pub fn constraints(&self) -> &[ParameterConstraint] {
        &self.constraints
    }

    /// The default, with the keys of its maps in written order.
    pub(crate) fn ordered_default(&self) -> Result<Option<&Data>, TemplateFault> {
        let Some(default) = self.default.as_ref().map(Shallow::whole).transpose()? else {
            return Ok(None);
        };
        Ok(Some(
            self.written_default
                .get_or_init(|| Data::from_json(default)),
        ))
    }

    /// Converts a value to the declared type and, if the value is fully known, checks the
    /// constraints.
    pub(crate) fn accept(
        &self,
        value: &Data,
        limit: usize,
        budget: &mut Budget,
    ) -> Result<Data, TemplateFault> {
        let expected = self.parameter_type;
        let value =
            (expected.convert(value, budget)?).ok_or(TemplateFault::WrongType { expected })?;
        if value.size().depth > limit {
            return Err(TemplateFault::TooDeep { limit });
        }
        let pattern_caches = self
            .pattern_caches
            .get_or_init(|| vec![PatternCache::default(); self.constraints.len()]);
        for (constraint, pattern_cache) in self
            .constraints
            .iter()
            .zip(pattern_caches)
            .filter(|_| value.is_known())
        {
            constraint.check(expected, &value, pattern_cache, budget)?;
        }
        Ok(value)
    }
}
