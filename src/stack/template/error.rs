//! Why a template is refused.

use std::fmt;

use super::functions::Function;
use super::yaql::YaqlError;

/// Describes why a template was refused, and which part is at fault. It never contains a
/// parameter's value.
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
pub struct TemplateError(Box<Refusal>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Refusal {
    site: TemplateSite,
    fault: TemplateFault,
    file: Option<String>,
    owner: Option<String>,
}

impl TemplateError {
    /// The part of the template that is at fault.
    #[must_use]
    pub fn site(&self) -> &TemplateSite {
        &self.0.site
    }

    /// The reason why that part was refused.
    #[must_use]
    pub fn fault(&self) -> &TemplateFault {
        &self.0.fault
    }

    /// The file that contains the fault, or `None` for the root template.
    #[must_use]
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The path of the resource that owns the faulty nested stack, or `None` for the root.
    #[must_use]
    pub fn owner(&self) -> Option<&str> {
        self.0.owner.as_deref()
    }

    /// Sets the file and the owner of the error. An empty string means the root.
    pub(crate) fn within(mut self, file: &str, owner: &str) -> Self {
        let named = |text: &str| (!text.is_empty()).then(|| text.into());
        (self.0.file, self.0.owner) = (named(file), named(owner));
        self
    }
}

impl fmt::Display for TemplateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid {}", self.site())?;
        (self.file().iter()).try_for_each(|file| write!(f, " in {file:?}"))?;
        (self.owner().iter()).try_for_each(|owner| write!(f, ", under {owner:?}"))?;
        write!(f, ": {}", self.fault())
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
    /// An [`Environment`](crate::Environment).
    Environment,
}

impl fmt::Display for TemplateSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Template => f.write_str("template"),
            Self::Environment => f.write_str("environment"),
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
    /// The template is in CloudFormation's format.
    #[error("it is a CloudFormation template, and only HOT is supported")]
    CloudFormation,
    /// `heat_template_version` is not a version that Heat defines.
    #[error("{version:?} is not a known heat_template_version; the newest is 2021-04-16")]
    UnknownVersion { version: String },
    /// A required key is absent.
    #[error("it has no `{key}`")]
    MissingKey { key: &'static str },
    /// A map has a key that HOT does not allow there.
    #[error("{key:?} is not a known key; expected one of {}", .known.join(", "))]
    UnknownKey {
        key: String,
        known: &'static [&'static str],
    },
    /// The properties of a group, a chain or a value have an unknown key. The key is not named,
    /// because it may come from a secret.
    #[error("{what} may have only the keys {}", .known.join(", "))]
    OtherKeys {
        what: &'static str,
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
    /// A condition uses a resource, or a function that is only for values.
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
    /// A reference names a resource that the template does not declare.
    #[error("it refers to {name:?}, which is not a resource of the template")]
    UnknownResource { name: String },
    /// A reference names a resource whose condition is false.
    #[error("it refers to {name:?}, whose condition is false")]
    DisabledResource { name: String },
    /// A reference names a parameter that the template does not declare.
    #[error("it refers to {name:?}, which is not a parameter of the template")]
    UnknownParameter { name: String },
    /// A reference names a condition that the template does not declare.
    #[error("it refers to {name:?}, which is not a condition of the template")]
    UnknownCondition { name: String },
    /// A reference takes its target's name from a parameter, and there is no such target.
    #[error("the value of parameter {parameter:?} does not name {expected}")]
    UnknownTargetInParameter {
        parameter: String,
        expected: &'static str,
    },
    /// Resources or conditions form a cycle. Each member depends on the next, and the last on the
    /// first.
    #[error("it depends on itself: {}", CyclePath(.members))]
    Cycle { members: Vec<String> },
    /// A value was given for a parameter that the template lacks.
    #[error("a value was given, but the template does not declare it")]
    Undeclared,
    /// A parameter that is needed has neither a value nor a default.
    #[error("it has no default, and no value was given")]
    NoValue,
    /// A parameter's value cannot be converted to its type.
    #[error("its value is not of type {expected}")]
    WrongType { expected: super::ParameterType },
    /// A parameter's value breaks a constraint. The description never lists the allowed values.
    #[error("its value must be {constraint}")]
    ConstraintBroken { constraint: String },
    /// An update gives an immutable parameter another value.
    #[error("it is immutable, and the update changes it")]
    Immutable,
    /// The text is neither JSON nor YAML. Lines and columns count from 1.
    #[error("line {line}, column {column}: {reason}")]
    Unreadable {
        line: usize,
        column: usize,
        reason: String,
    },
    /// The template uses `Fn::GetAZs`, a function that its version has dropped, or a resource for
    /// which the registry has `hooks` or `restricted_actions`.
    #[error("`{}` is not supported, or not in this version", .what.escape_debug())]
    Unsupported { what: String },
    /// A value cannot be evaluated, regardless of what the resources later report.
    #[error(transparent)]
    Unresolvable(ResolveError),
    /// The request has no such [file](crate::StackSpec::file).
    #[error("it needs the file {name:?}, which the request does not have")]
    MissingFile { name: String },
    /// A reference reads an output that a nested template lacks, or an attribute that an
    /// `OS::Heat::Value` lacks.
    #[error("it reads {name:?} of {resource:?}, which has no such output or attribute")]
    UnknownAttribute { resource: String, name: String },
    /// The registry maps the type back to itself, or a wildcard to a file.
    #[error("the registry maps its type in a circle, or maps a wildcard to a file")]
    BadMapping,
    /// An `allowed_pattern` is too large once compiled, or matching it would exceed the limit on
    /// backtracking or the request's budget.
    #[error("its `allowed_pattern` takes too much work to match")]
    PatternTooCostly,
    /// See [`StackLimits::nesting`](crate::StackLimits::nesting).
    #[error("stacks are nested more than {limit} deep")]
    TooDeeplyNested { limit: usize },
    /// See [`StackLimits::resources`](crate::StackLimits::resources).
    #[error("it has {count} resources, and the limit is {limit}")]
    TooManyResources { count: usize, limit: usize },
    /// A group is shrinking, and a new entry of its removal list matches no member. Entries are
    /// counted from 1 across all its `removal_policies`.
    #[error("entry {position} of its removal list matches no member, and the group is to shrink")]
    UnmatchedRemoval { position: usize },
    /// A new entry of a group's removal list is the name or an id of more than one member.
    #[error("entry {position} of its removal list could mean more than one member")]
    AmbiguousRemoval { position: usize },
    /// A type was added to a chain's list, removed from it or moved in it. That would move a template
    /// to or from a member that has an object to retain or to snapshot.
    #[error(
        "its member {member} has an object to keep, and would take another member's template or \
         pass its own on: add types at the end of the list, and replace a type with OS::Heat::None \
         to remove it"
    )]
    ShiftedMember { member: String },
    /// A chain's member would get another template, which may have a weaker deletion policy for an
    /// object that is to be retained or snapshotted. `resource` is the path of that object's resource.
    #[error(
        "its member {member} has an object to keep, and its new template is not certain to keep \
         {resource}: if you mean this change, make it in the file that the member has now"
    )]
    WeakenedPolicy { member: String, resource: String },
    /// Like [`TooManyResources`](Self::TooManyResources), but omits the count because it may come
    /// from a hidden parameter.
    #[error("it has more than {limit} resources, which is the limit")]
    TooManyToShow { limit: usize },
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
        TemplateError(Box::new(Refusal {
            site,
            fault: self,
            file: None,
            owner: None,
        }))
    }
}

pub(crate) const NOT_FINITE: TemplateFault =
    malformed("a number", "finite; quote it if it is text");

pub(crate) const fn malformed(what: &'static str, expected: &'static str) -> TemplateFault {
    TemplateFault::Malformed { what, expected }
}

/// Prints a cycle as `a -> b -> a`, and abbreviates a very long one.
struct CyclePath<'a>(&'a [String]);

impl fmt::Display for CyclePath<'_> {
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

/// Why a resource or an output could not be evaluated. It quotes no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ResolveError {
    /// The value refers to a resource that has not been created.
    #[error("it refers to {resource:?}, which has not been created")]
    NotReady {
        /// The resource referred to.
        resource: String,
    },
    /// The value reads an attribute that the host did not report.
    #[error("it reads {} of {resource:?}, which the host has not reported", attribute_phrase(.attribute))]
    AttributeNotReported {
        /// The resource that lacks the attribute.
        resource: String,
        /// The attribute, unless its name comes from a parameter or another attribute.
        attribute: Option<String>,
    },
    /// The value reads an attribute that a nested stack cannot provide.
    #[error("it reads {} of {resource:?}, but {cause}", attribute_phrase(.attribute))]
    Nested {
        /// The owner of the nested stack.
        resource: String,
        /// The attribute, unless its name comes from a parameter or another attribute.
        attribute: Option<String>,
        /// The error inside the nested stack.
        cause: String,
    },
    /// A function was given the wrong arguments.
    #[error("`{function}` must {must}")]
    Arguments {
        /// The function.
        function: Function,
        /// The requirement that was not met, such as "be given a list".
        must: &'static str,
    },
    /// A `yaql` expression cannot be parsed or evaluated.
    #[error(transparent)]
    Yaql(YaqlError),
    /// An output cannot be evaluated, regardless of what the resources report. The template is
    /// still accepted, and only reading the output fails.
    #[error("{cause}")]
    Invalid {
        /// What is wrong with the output.
        cause: String,
    },
    /// A function's work exceeds what is left of
    /// [`StackLimits::template_bytes`](crate::StackLimits::template_bytes), or its result exceeds
    /// `filled_bytes`. `filled_bytes` also bounds the total work of one `yaql` expression.
    #[error("`{function}` goes past the limit of {limit} bytes")]
    TooCostly {
        /// The function.
        function: Function,
        /// The limit.
        limit: usize,
    },
    /// The properties or the metadata are written as a single reference, and its value is not a
    /// map.
    #[error("its properties and metadata must be maps")]
    NotAMap,
    /// See [`StackLimits::depth`](crate::StackLimits::depth).
    #[error("a value is nested more than {limit} deep once its references are filled in")]
    TooDeep {
        /// The limit.
        limit: usize,
    },
    /// See [`StackLimits::filled_bytes`](crate::StackLimits::filled_bytes).
    #[error("its references come to more than {limit} bytes")]
    TooLarge {
        /// The limit.
        limit: usize,
    },
}

fn attribute_phrase(attribute: &Option<String>) -> String {
    match attribute {
        Some(name) => format!("attribute {name:?}"),
        None => "an attribute named by a reference".into(),
    }
}
