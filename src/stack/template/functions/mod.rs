//! HOT's functions on values. Each gets its argument with every reference filled in.

mod arguments;
mod collections;
mod function;
mod query;
mod rendering;
mod repeat;
mod strings;
mod url;
mod version;

pub use function::Function;

pub(crate) use arguments::CallFault;
pub(crate) use function::Call;
pub(crate) use rendering::loosely_equal;
pub(crate) use repeat::Substitution;
pub(crate) use version::Version;

use crate::stack::data::Data;
use crate::stack::template::footprint::Budget;
use arguments::{CallResult, CallStop};

impl Call {
    /// Calls the function. The result is `Unknown` if the function needs an unknown value. A `yaql`
    /// query may spend at most `most` bytes of the budget.
    pub(crate) fn apply(
        &self,
        argument: &Data,
        most: usize,
        budget: &mut Budget,
    ) -> Result<Data, CallFault> {
        match self.run(argument, most, budget) {
            Ok(value) => Ok(value),
            Err(CallStop::Unknown) => Ok(Data::Unknown),
            Err(CallStop::Fault(fault)) => Err(fault),
        }
    }

    fn run(&self, argument: &Data, most: usize, budget: &mut Budget) -> CallResult {
        use Function::*;
        let takes_json = self.version >= Version::LIBERTY;
        match self.function {
            StrReplace | StrReplaceStrict | StrReplaceVstrict => {
                strings::str_replace(self.function, argument, takes_json, budget)
            }
            FnReplace => strings::fn_replace(argument, budget),
            ListJoin | FnJoin => {
                strings::join(argument, takes_json && self.function == ListJoin, budget)
            }
            StrSplit | FnSplit => strings::split(argument, self.function == StrSplit, budget),
            Digest => strings::digest(argument, budget),
            FnBase64 => arguments::text(argument, "be given a string").map(|_| argument.clone()),
            ListConcat => collections::concat(argument, false, budget),
            ListConcatUnique => collections::concat(argument, true, budget),
            MapMerge => collections::merge(argument, budget),
            MapReplace => collections::replace(argument, budget),
            Filter => collections::filter(argument, budget),
            Contains => collections::contains(argument, budget),
            FnSelect => collections::select(argument, budget),
            FnMemberListToMap => collections::members_to_map(argument, budget),
            Repeat => repeat::repeat(argument, self.version, budget),
            MakeUrl => url::make_url(argument, budget),
            Yaql => budget.at_most(most, |budget| {
                query::yaql(argument, self.parsed.as_ref(), budget)
            })?,
            // These functions read the request, so binding has already evaluated them.
            GetFile | ResourceFacade | FnResourceFacade => Err(CallStop::Unknown),
        }
    }
}
