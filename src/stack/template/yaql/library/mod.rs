//! yaql's standard library. Each file has a table of overloads, which are tried in order.

/// Declares a file's table of overloads. Each line gives the call form, the names, the parameters
/// and the result. The first identifier names the machine inside the result expressions. A
/// parameter's type may be omitted where Rust can infer it.
macro_rules! overloads {
    ($machine:ident; $($forms:ident $($name:literal)|+ ($($parameter:ident $(: $type:ty)?),*) => $result:expr;)*) => {
        pub(super) const OVERLOADS: &[super::Overload] = &[$(super::Overload {
            names: &[$($name),+],
            forms: super::CallForms::$forms,
            run: |$machine, arguments| {
                $(
                    let name = stringify!($parameter);
                    let taken$(: Option<$type>)? = super::FromArguments::extract(arguments, name, $machine)?;
                    let Some($parameter) = taken else { return Ok(None) };
                )*
                match arguments.are_all_taken() {
                    true => Ok(Some(super::Value::from($result))),
                    false => Ok(None),
                }
            },
        }),*];
    };
}

mod control;
mod dicts;
mod format;
mod lists;
mod math;
mod operators;
mod patterns;
mod queries;
mod reductions;
mod sets;
mod sorting;
mod sources;
mod strings;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::arguments::{Arguments, FromArguments};
use super::fault::{YaqlResult, fail};
use super::machine::Machine;
use super::syntax::Form;
use super::value::Value;

/// The date, time and random functions, which are refused. Their results would differ between
/// evaluations, and so would the resources that use them.
const REFUSED: [&str; 8] = [
    "datetime",
    "isDatetime",
    "isTimespan",
    "localtz",
    "now",
    "random",
    "timespan",
    "utctz",
];

pub(super) struct Overload {
    names: &'static [&'static str],
    forms: CallForms,
    /// Runs the overload, or returns `None` if it does not accept the arguments.
    pub(super) run:
        for<'a> fn(&mut Machine<'a>, &mut Arguments<'a>) -> YaqlResult<Option<Value<'a>>>,
}

/// Whether an overload is called as `f(a, b)`, as `a.f(b)`, or in either way.
#[derive(Clone, Copy, PartialEq)]
enum CallForms {
    Function,
    Method,
    Either,
}

/// The overloads of each name, as a function and as a method.
static BY_NAME: LazyLock<FxHashMap<&str, [Vec<&Overload>; 2]>> = LazyLock::new(|| {
    let tables = [
        operators::OVERLOADS,
        control::OVERLOADS,
        math::OVERLOADS,
        strings::OVERLOADS,
        format::OVERLOADS,
        patterns::OVERLOADS,
        dicts::OVERLOADS,
        lists::OVERLOADS,
        sets::OVERLOADS,
        queries::OVERLOADS,
        reductions::OVERLOADS,
        sorting::OVERLOADS,
        sources::OVERLOADS,
    ];
    let mut by_name = FxHashMap::<_, [Vec<_>; 2]>::default();
    for overload in tables.into_iter().flatten() {
        for name in overload.names {
            let [functions, methods] = by_name.entry(*name).or_default();
            functions.extend((overload.forms != CallForms::Method).then_some(overload));
            methods.extend((overload.forms != CallForms::Function).then_some(overload));
        }
    }
    by_name
});

pub(super) fn overloads(name: &str, form: Form) -> YaqlResult<&'static [&'static Overload]> {
    match (BY_NAME.get(name), form) {
        (Some([functions, _]), Form::Function) if !functions.is_empty() => Ok(functions),
        (Some([_, methods]), Form::Method) if !methods.is_empty() => Ok(methods),
        (Some(_), Form::Function) => fail("it can only be called as a method"),
        (Some(_), Form::Method) => fail("it cannot be called as a method"),
        _ if REFUSED.contains(&name) => fail("dates and randomness are not supported"),
        _ => fail("there is no such function"),
    }
}

/// Returns the name if yaql defines it, in which case an error can safely show it.
pub(super) fn known_name(name: &str) -> Option<&'static str> {
    let own = BY_NAME.get_key_value(name).map(|(own, _)| *own);
    own.or_else(|| REFUSED.into_iter().find(|refused| *refused == name))
}

/// Converts a count, and refuses a negative one. A count above `usize::MAX` saturates.
fn count(number: i128) -> YaqlResult<usize> {
    match number >= 0 {
        true => Ok(clamped(number)),
        false => fail("a count must not be negative"),
    }
}

fn clamped(number: i128) -> usize {
    usize::try_from(number.max(0)).unwrap_or(usize::MAX)
}

/// Converts a slice bound as Python does: a negative bound counts from the end, and the result is
/// clamped to the length.
fn bound(index: i128, length: usize) -> usize {
    let from_start = if index < 0 {
        index + length as i128
    } else {
        index
    };
    clamped(from_start).min(length)
}
