//! The function `yaql`.

use super::arguments::{CallFault, CallResult, CallStop, field, map, text, wrong};
use crate::stack::data::Data;
use crate::stack::template::footprint::Budget;
use crate::stack::template::yaql::{ExpressionCache, Failure};

pub(super) fn yaql(
    argument: &Data,
    parsed: Option<&ExpressionCache>,
    budget: &mut Budget,
) -> CallResult {
    const MUST: &str = "be given a map with the string `expression`, and nothing else but `data`";
    let mut keys = map(argument, MUST)?.written_entries();
    if keys.any(|(key, _)| key != "expression" && key != "data") {
        return Err(wrong(MUST));
    }
    let expression = text(field(argument, "expression", MUST)?, MUST)?;
    let data = (argument.get("data").cloned()).unwrap_or_else(|| Data::map([]));
    let root = Data::map([("data".into(), data)]);
    let result = (parsed.cloned().unwrap_or_default()).evaluate(expression, &root, budget);
    result.map_err(|failure| match failure {
        Failure::Error(error) => CallStop::Fault(CallFault::Yaql(error)),
        Failure::Exhausted(exhausted) => exhausted.into(),
    })
}
