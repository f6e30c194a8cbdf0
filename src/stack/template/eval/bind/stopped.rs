//! Why an evaluation stopped.

use crate::stack::template::footprint::Exhausted;
use crate::stack::template::{ResolveError, TemplateError, TemplateFault, TemplateSite};

#[derive(Clone)]
pub(crate) enum Stopped {
    Fault(TemplateFault),
    /// The value uses a named condition that has this error.
    Condition(TemplateError),
    /// The value needs this parameter, which has no value.
    Unset(String),
}

impl Stopped {
    pub(super) fn is_exhausted(&self) -> bool {
        matches!(self.fault(), Some(TemplateFault::TooMuchMemory { .. }))
    }

    /// Returns the fault if it invalidates only one value and not the whole template. Such a value
    /// reads something that is missing, or passes a function the wrong arguments. As in Heat, a
    /// reference to an undeclared resource invalidates the template.
    pub(super) fn fault_of_one_value(&self) -> Option<&TemplateFault> {
        self.fault().filter(|fault| {
            matches!(
                fault,
                TemplateFault::DisabledResource { .. }
                    | TemplateFault::UnknownAttribute { .. }
                    | TemplateFault::UnknownParameter { .. }
                    | TemplateFault::UnknownTargetInParameter { .. }
                    | TemplateFault::Unresolvable(
                        ResolveError::Arguments { .. } | ResolveError::Yaql(_)
                    )
            )
        })
    }

    fn fault(&self) -> Option<&TemplateFault> {
        match self {
            Self::Fault(fault) => Some(fault),
            Self::Condition(error) => Some(error.fault()),
            Self::Unset(_) => None,
        }
    }

    pub(crate) fn at(self, site: TemplateSite) -> TemplateError {
        match self {
            Self::Fault(fault) => fault.at(site),
            Self::Condition(error) => error,
            Self::Unset(name) => TemplateFault::NoValue.at(TemplateSite::Parameter(name)),
        }
    }
}

impl From<TemplateFault> for Stopped {
    fn from(fault: TemplateFault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Exhausted> for Stopped {
    fn from(exhausted: Exhausted) -> Self {
        Self::Fault(exhausted.into())
    }
}
