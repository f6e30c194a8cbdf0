//! Branches, contexts, and tests of a value's type.

use smol_str::SmolStr;

use crate::stack::template::yaql::arguments::{
    Argument, Arguments, CallerScope, Lambda, Pairs, Sequence,
};
use crate::stack::template::yaql::cost;
use crate::stack::template::yaql::fault::{YaqlResult, fail, mismatch};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::stream::Cursor;
use crate::stack::template::yaql::syntax::Form;
use crate::stack::template::yaql::value::{Bindings, Dict, Value};

overloads! { machine;
    Function "bool" (value: Value) => value.is_true();
    Function "isBoolean" (value: Value) => matches!(value, Value::Bool(_));
    Function "isInteger" (value: Value) => matches!(value, Value::Integer(_));
    Function "isNumber" (value: Value) => matches!(value, Value::Integer(_) | Value::Float(_));
    Function "isString" (arg: Value) => matches!(arg, Value::Text(_));
    Function "isList" (arg: Value) => arg.as_sequence().is_some();
    Function "isDict" (arg: Value) => matches!(arg, Value::Dict(_));
    Function "isSet" (arg: Value) => arg.as_set().is_some();
    Function "isIterable" (value: Value) => value.cursor().is_some();
    Function "isRegex" (value: Value) => matches!(value, Value::Regex(_));

    Function "switch" (cases) => switch(cases, machine)?;
    Function "coalesce" (values) => coalesce(values, machine)?;
    Function "selectCase" (cases) => select_case(cases, machine)?;
    Function "selectAllCases" (cases) => select_all_cases(cases, machine)?;
    Function "examine" (cases) => examine(cases, machine)?;
    Method "switchCase" (case, values) => switch_case(case, values, machine)?;

    Function "let" (here: CallerScope, variables) => Value::Context(here.0.with(variables, machine)?);
    Function "with" (here: CallerScope, values: Vec<Value>) => Value::Context(here.0.with_positional(values, machine)?);
    Function "def" (name, func) => define(name, func, machine)?;
    Method "unpack" (here, sequence, names) => unpack(here, sequence, names, machine)?;
    Method "assert" (obj, condition, message) => assert(obj, condition, message, machine)?;
    Function "call" (here, name, args, kwargs, receiver) => call(here, name, args, kwargs, receiver, machine)?;
}

fn switch<'a>(Pairs(cases): Pairs<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    for (condition, value) in cases {
        if condition.evaluate(machine)?.is_true() {
            return value.evaluate(machine);
        }
    }
    Ok(Value::Null)
}

fn coalesce<'a>(values: Vec<Lambda<'a>>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let mut values = values.iter().map(|value| value.evaluate(machine));
    (values.find(|value| !matches!(value, Ok(Value::Null)))).unwrap_or(Ok(Value::Null))
}

/// The index of the first case that holds, or the number of cases.
fn select_case<'a>(cases: Vec<Lambda<'a>>, machine: &mut Machine<'a>) -> YaqlResult<usize> {
    for (index, case) in cases.iter().enumerate() {
        if case.evaluate(machine)?.is_true() {
            return Ok(index);
        }
    }
    Ok(cases.len())
}

fn select_all_cases<'a>(
    cases: Vec<Lambda<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut cases = cases.into_iter().enumerate();
    machine.stream(move |machine| {
        for (index, case) in cases.by_ref() {
            if case.evaluate(machine)?.is_true() {
                return Ok(Some(index.into()));
            }
        }
        Ok(None)
    })
}

fn examine<'a>(cases: Vec<Lambda<'a>>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let mut cases = cases.into_iter();
    machine.stream(move |machine| {
        let value = cases
            .next()
            .map(|case| case.evaluate(machine))
            .transpose()?;
        Ok(value.map(|value| value.is_true().into()))
    })
}

/// Evaluates the value at index `case`, or the last value if the index is out of range.
fn switch_case<'a>(
    case: i128,
    values: Vec<Lambda<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let chosen = usize::try_from(case).ok().and_then(|case| values.get(case));
    (chosen.or(values.last())).map_or(Ok(Value::Null), |value| value.evaluate(machine))
}

fn define<'a>(
    name: SmolStr,
    function: Lambda<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let Argument::Written(body) = function.body else {
        return mismatch();
    };
    machine.has_definitions = true;
    let bindings = Bindings {
        function: Some((name, body)),
        ..Bindings::default()
    };
    function.scope.with(bindings, machine).map(Value::Context)
}

fn unpack<'a>(
    CallerScope(scope): CallerScope<'a>,
    mut items: Cursor<'a>,
    names: Vec<SmolStr>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    if names.is_empty() {
        let items = items.rest(machine)?;
        return scope.with_positional(items, machine).map(Value::Context);
    }
    let items = items.take(names.len() + 1, machine)?;
    if items.len() != names.len() {
        return fail("the collection must have one item for each name");
    }
    let bindings = Bindings {
        named: names.into_iter().zip(items).collect(),
        ..Bindings::default()
    };
    scope.with(bindings, machine).map(Value::Context)
}

/// Fails unless the condition holds. The error omits the message, since that may contain data.
fn assert<'a>(
    value: Value<'a>,
    condition: Lambda<'a>,
    _message: Option<SmolStr>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let value = match value.cursor() {
        Some(items) => items.repeatable(machine)?.into_value(),
        None => value,
    };
    match condition.holds(&value, machine)? {
        true => Ok(value),
        false => fail("the assertion does not hold"),
    }
}

fn call<'a>(
    CallerScope(scope): CallerScope<'a>,
    name: SmolStr,
    Sequence(positional): Sequence<'a>,
    named: Dict<'a>,
    receiver: Option<Value<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let form = receiver.as_ref().map_or(Form::Function, |_| Form::Method);
    let positional = receiver.into_iter().chain(positional.iter());
    let positional = positional.map(|value| Some(Argument::Evaluated(value)));
    let pairs =
        (named.iter()).map(|(key, value)| (Argument::Evaluated(key), Argument::Evaluated(value)));
    let mut arguments = Arguments::new(&scope, positional, pairs);
    machine.nested(cost::CALL_DEPTH, |machine| {
        machine.call(&name, form, &mut arguments)
    })
}
