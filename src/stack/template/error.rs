//! Why a template is refused.

use std::fmt;

use super::ParameterType;

/// A refused template: where the fault is, and what it is. It never holds a parameter's value.
///
/// ```
/// use orchstate::{ResourceSpec, Template, TemplateFault, TemplateSite};
///
/// let template = Template::new().resource("web", ResourceSpec::new("Server").depends_on("db"));
/// let error = template.graph().unwrap_err();
/// assert_eq!(error.site(), &TemplateSite::Resource("web".into()));
/// assert_eq!(error.fault(), &TemplateFault::UnknownResource { name: "db".into() });
/// assert_eq!(
///     error.to_string(),
///     r#"invalid resource "web": it refers to "db", which is not a resource of the template"#,
/// );
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid {}: {}", .0.0, .0.1)]
pub struct TemplateError(Box<(TemplateSite, TemplateFault)>);

impl TemplateError {
    /// The part of the template that is at fault.
    #[must_use]
    pub fn site(&self) -> &TemplateSite {
        &self.0.0
    }

    /// What is wrong with it.
    #[must_use]
    pub fn fault(&self) -> &TemplateFault {
        &self.0.1
    }
}

/// A part of a template.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TemplateSite {
    /// The template as a whole.
    Template,
    /// The parameter of this name.
    Parameter(String),
    /// The condition of this name.
    Condition(String),
    /// The resource of this name.
    Resource(String),
    /// The output of this name.
    Output(String),
}

impl fmt::Display for TemplateSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Template => f.write_str("template"),
            Self::Parameter(name) => write!(f, "parameter {name:?}"),
            Self::Condition(name) => write!(f, "condition {name:?}"),
            Self::Resource(name) => write!(f, "resource {name:?}"),
            Self::Output(name) => write!(f, "output {name:?}"),
        }
    }
}

/// What is wrong with a part of a template.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum TemplateFault {
    /// It is in Amazon's format.
    #[error("it is a CloudFormation template, and only HOT is supported")]
    CloudFormation,
    /// `heat_template_version` is none that Heat has.
    #[error("{version:?} is not a known heat_template_version; the newest is 2021-04-16")]
    UnknownVersion { version: String },
    /// A required key is absent.
    #[error("it has no `{key}`")]
    MissingKey { key: &'static str },
    /// A key is none that HOT has there.
    #[error("{key:?} is not a known key; expected one of {}", .known.join(", "))]
    UnknownKey {
        key: String,
        known: &'static [&'static str],
    },
    /// A key or a function was given the wrong kind of value.
    #[error("{what} must be {expected}")]
    Malformed {
        what: &'static str,
        expected: &'static str,
    },
    /// `Ref` is used in a version that has dropped it.
    #[error("`Ref` exists only in version 2013-05-23; use `get_resource` or `get_param`")]
    RemovedRef,
    /// A condition uses `yaql`, a resource, or a function that only the host evaluates.
    #[error("`{}` is not supported in a condition", .function.escape_debug())]
    FunctionInCondition { function: String },
    /// A resource's name is empty or has a `/`.
    #[error("a resource's name must not be empty or contain \"/\"")]
    InvalidName,
    /// A resource and a parameter share a name.
    #[error("a parameter has the same name")]
    NameShared,
    /// A resource has both `external_id` and `depends_on`.
    #[error("a resource with `external_id` cannot have `depends_on`")]
    ExternalWithDependencies,
    /// A reference names no resource.
    #[error("it refers to {name:?}, which is not a resource of the template")]
    UnknownResource { name: String },
    /// A reference names a resource whose condition is false.
    #[error("it refers to {name:?}, whose condition is false")]
    DisabledResource { name: String },
    /// A reference names no parameter.
    #[error("it refers to {name:?}, which is not a parameter of the template")]
    UnknownParameter { name: String },
    /// A reference names no condition.
    #[error("it refers to {name:?}, which is not a condition of the template")]
    UnknownCondition { name: String },
    /// A reference takes its target's name from a parameter, and there is no such target.
    #[error("the value of parameter {parameter:?} does not name {expected}")]
    UnknownTargetInParameter {
        parameter: String,
        expected: &'static str,
    },
    /// Each of these resources, or conditions, depends on the next, and the last on the first.
    #[error("it depends on itself: {}", Ring(.members))]
    Cycle { members: Vec<String> },
    /// A value was given for a parameter that the template lacks.
    #[error("a value was given, but the template does not declare it")]
    Undeclared,
    /// A parameter that is needed has neither a value nor a default.
    #[error("it has no default, and no value was given")]
    NoValue,
    /// A parameter's value cannot be converted to its type.
    #[error("its value is not of type {expected}")]
    WrongType { expected: ParameterType },
    /// A parameter's value breaks a constraint, given here without any allowed values.
    #[error("its value must be {constraint}")]
    ConstraintBroken { constraint: String },
    /// An update gives an immutable parameter another value.
    #[error("it is immutable, and the update changes it")]
    Immutable,
    /// See [`StackLimits::resources`](crate::StackLimits::resources).
    #[error("it has {count} resources, and the limit is {limit}")]
    TooManyResources { count: usize, limit: usize },
    /// See [`StackLimits::depth`](crate::StackLimits::depth).
    #[error("a value is nested more than {limit} deep")]
    TooDeep { limit: usize },
    /// See [`StackLimits::filled_bytes`](crate::StackLimits::filled_bytes).
    #[error("the parameters filled into the template come to more than {limit} bytes")]
    TooLarge { limit: usize },
    /// See [`StackLimits::template_bytes`](crate::StackLimits::template_bytes).
    #[error("the template would take more than {limit} bytes of memory, with any aliases expanded")]
    TooMuchMemory { limit: usize },
}

impl TemplateFault {
    pub(crate) fn at(self, site: TemplateSite) -> TemplateError {
        TemplateError(Box::new((site, self)))
    }
}

pub(crate) fn malformed(what: &'static str, expected: &'static str) -> TemplateFault {
    TemplateFault::Malformed { what, expected }
}

/// Prints a cycle back to its start, leaving out the end of a very long one.
struct Ring<'a>(&'a [String]);

impl fmt::Display for Ring<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        for name in self.0.iter().take(SHOWN) {
            write!(f, "{name:?} -> ")?;
        }
        if self.0.len() > SHOWN {
            write!(f, "({} more) -> ", self.0.len() - SHOWN)?;
        }
        self.0.first().map_or(Ok(()), |name| write!(f, "{name:?}"))
    }
}
