//! Checking a value against an `allowed_pattern`.

use std::sync::OnceLock;

use crate::stack::template::TemplateFault;
use crate::stack::template::error::malformed;
use crate::stack::template::footprint::Budget;
use crate::stack::template::regex::{Flags, Regex, RegexFault};

/// Compiles a pattern on first use, and caches it.
#[derive(Clone, Default)]
pub(crate) struct PatternCache(OnceLock<Regex>);

impl PatternCache {
    pub(crate) fn is_full_match(
        &self,
        pattern: &str,
        value: &str,
        budget: &mut Budget,
    ) -> Result<bool, TemplateFault> {
        let regex = match self.0.get() {
            Some(regex) => regex,
            None => {
                let regex =
                    Regex::new(pattern, Flags::default(), budget).map_err(to_template_fault)?;
                self.0.get_or_init(|| regex)
            }
        };
        regex
            .is_full_match(value, budget)
            .map_err(to_template_fault)
    }
}

fn to_template_fault(fault: RegexFault) -> TemplateFault {
    match fault {
        RegexFault::Invalid => malformed(
            "`allowed_pattern`",
            "a valid regular expression, of at most 4,096 bytes",
        ),
        RegexFault::TooCostly => TemplateFault::PatternTooCostly,
        RegexFault::Exhausted(exhausted) => exhausted.into(),
    }
}
