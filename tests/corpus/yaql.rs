//! Expressions of yaql, against what its own library gave.

use orchstate::{
    Error, Expr, OutputSpec, ParameterSpec, ParameterType, StackSpec, State, Template,
};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Case {
    expression: String,
    data: Box<RawValue>,
    expected: Value,
    /// Whether the result is a set.
    #[serde(default)]
    unordered: bool,
}

/// How our result differs from yaql's, if it does.
pub fn difference(case: &Case) -> Option<String> {
    let comparable = |mut value: Value| {
        if let Some(items) = value.as_array_mut().filter(|_| case.unordered) {
            items.sort_by_cached_key(Value::to_string);
        }
        value
    };
    let (found, expected) = (evaluated(case), &case.expected);
    let agrees =
        found.clone().ok().map(comparable) == expected.get("value").cloned().map(comparable);
    let found = found.map_or_else(|error| error.to_string(), |value| value.to_string());
    let (expression, expected) = (&case.expression, expected.to_string());
    (!agrees).then(|| format!("{expression}: {found:.300}, but yaql gave {expected:.300}"))
}

/// The data goes in as the text of a parameter, so it is data and keeps the order of its maps.
fn evaluated(case: &Case) -> Result<Value, Error> {
    let query = Expr::yaql(&*case.expression, Expr::parameter("case").at("data"));
    let template = Template::new()
        .parameter("case", ParameterSpec::new(ParameterType::Json))
        .output("out", OutputSpec::new(query));
    let spec = StackSpec::new(template).parameter("case", format!(r#"{{"data": {}}}"#, case.data));
    let state = State::new();
    let stack = state.transact(|tx| tx.create_stack("test", spec))?;
    state.snapshot().output(&stack, "out")
}
