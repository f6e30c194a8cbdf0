//! Fitting the arguments of a call to the parameters of an overload.
//!
//! A parameter's Rust type says which arguments it accepts. An `Option` may be omitted, a
//! [`Lambda`] is not evaluated before the call, and a `Vec` takes all remaining positional
//! arguments.

use std::rc::Rc;

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::fault::{YaqlResult, fail, mismatch};
use super::machine::Machine;
use super::stream::Cursor;
use super::syntax::{Call, Node};
use super::value::{Bindings, Dict, List, Scope, Value};
use crate::stack::template::regex::Regex;

/// One argument. It is evaluated at most once, however many overloads are tried.
#[derive(Clone)]
pub(super) enum Argument<'a> {
    Written(&'a Node),
    Evaluated(Value<'a>),
}

pub(super) struct Arguments<'a> {
    pub(super) scope: Scope<'a>,
    /// The positional arguments. `None` is a skipped argument, as in `f(a,,c)`.
    positional: SmallVec<[Option<Argument<'a>>; 3]>,
    pairs: Vec<(Argument<'a>, Argument<'a>)>,
    /// The number of positional arguments that the current overload has consumed. `pairs_taken`
    /// counts the pairs.
    positional_taken: usize,
    pairs_taken: usize,
}

impl<'a> Arguments<'a> {
    pub(super) fn written(call: &'a Call, scope: &Scope<'a>) -> Self {
        let positional = (call.positional.iter()).map(|node| node.as_ref().map(Argument::Written));
        let pairs = (call.pairs.iter())
            .map(|(key, value)| (Argument::Written(key), Argument::Written(value)));
        Self::new(scope, positional, pairs)
    }

    pub(super) fn new(
        scope: &Scope<'a>,
        positional: impl Iterator<Item = Option<Argument<'a>>>,
        pairs: impl Iterator<Item = (Argument<'a>, Argument<'a>)>,
    ) -> Self {
        Self {
            scope: scope.clone(),
            positional: positional.collect(),
            pairs: pairs.collect(),
            positional_taken: 0,
            pairs_taken: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.positional.len() + 2 * self.pairs.len()
    }

    pub(super) fn receiver(&mut self, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
        Ok(Value::extract(self, "", machine)?.unwrap_or_default())
    }

    pub(super) fn rewind(&mut self) {
        (self.positional_taken, self.pairs_taken) = (0, 0);
    }

    pub(super) fn are_all_taken(&self) -> bool {
        self.positional_taken >= self.positional.len() && self.pairs_taken >= self.pairs.len()
    }

    /// Consumes all remaining arguments as variable bindings.
    pub(super) fn bindings(&mut self, machine: &mut Machine<'a>) -> YaqlResult<Bindings<'a>> {
        let Some(positional) = Vec::extract(self, "", machine)? else {
            return mismatch();
        };
        let named = self
            .pairs
            .iter_mut()
            .map(|(key, value)| match key.keyword() {
                Some(name) => Ok((name.clone(), value.evaluate(&self.scope, machine)?)),
                None => fail("the name of an argument must be a bare word"),
            });
        let named = named.collect::<YaqlResult<_>>()?;
        self.pairs_taken = self.pairs.len();
        Ok(Bindings {
            positional: positional.into(),
            named,
            function: None,
        })
    }

    /// The next positional argument or, without one, the pair that has the parameter's name.
    fn next(&mut self, parameter: &str) -> Option<(&mut Argument<'a>, &Scope<'a>)> {
        self.positional_taken += 1;
        if let Some(Some(argument)) = self.positional.get_mut(self.positional_taken - 1) {
            return Some((argument, &self.scope));
        }
        let is_named =
            |key: &Argument<'_>| key.keyword().is_some_and(|key| is_name_of(key, parameter));
        let (_, argument) = self.pairs.iter_mut().find(|(key, _)| is_named(key))?;
        self.pairs_taken += 1;
        Some((argument, &self.scope))
    }
}

/// Whether a keyword in yaql's camel case names a parameter in Rust's snake case.
fn is_name_of(keyword: &str, parameter: &str) -> bool {
    let mut letters = parameter.chars();
    let spelt = std::iter::from_fn(|| match letters.next()? {
        '_' => letters.next().map(|letter| letter.to_ascii_uppercase()),
        letter => Some(letter),
    });
    spelt.eq(keyword.chars())
}

impl<'a> Argument<'a> {
    fn evaluate(&mut self, scope: &Scope<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
        let value = match self {
            Self::Written(node) => machine.evaluate(node, scope)?,
            Self::Evaluated(value) => return Ok(value.clone()),
        };
        *self = Self::Evaluated(value.clone());
        Ok(value)
    }

    fn keyword(&self) -> Option<&SmolStr> {
        match self {
            Self::Written(Node::Word(word)) | Self::Evaluated(Value::Text(word)) => Some(word),
            _ => None,
        }
    }
}

/// An argument that the function evaluates itself, as often as it needs to.
#[derive(Clone)]
pub(super) struct Lambda<'a> {
    pub(super) body: Argument<'a>,
    pub(super) scope: Scope<'a>,
}

impl<'a> Lambda<'a> {
    fn new(body: &Argument<'a>, scope: &Scope<'a>) -> Self {
        let (body, scope) = (body.clone(), scope.clone());
        Self { body, scope }
    }

    pub(super) fn evaluate(&self, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
        self.evaluate_in(&self.scope, machine)
    }

    pub(super) fn evaluate_in(
        &self,
        scope: &Scope<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Value<'a>> {
        match &self.body {
            Argument::Written(node) => machine.evaluate(node, scope),
            Argument::Evaluated(value) => Ok(value.clone()),
        }
    }

    /// Evaluates the lambda with `$1`, `$2` and so on bound to the values.
    pub(super) fn call<const N: usize>(
        &self,
        values: [&Value<'a>; N],
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Value<'a>> {
        let scope = self
            .scope
            .with_positional(values.map(Value::clone), machine)?;
        self.evaluate_in(&scope, machine)
    }

    pub(super) fn holds(&self, item: &Value<'a>, machine: &mut Machine<'a>) -> YaqlResult<bool> {
        Ok(self.call([item], machine)?.is_true())
    }

    /// Applies a selector to an item, or returns the item if there is no selector.
    pub(super) fn select(
        selector: &Option<Self>,
        item: &Value<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Value<'a>> {
        (selector.as_ref()).map_or_else(
            || Ok(item.clone()),
            |selector| selector.call([item], machine),
        )
    }
}

/// All the arguments that are written as `key => value`, where the key is any expression.
pub(super) struct Pairs<'a>(pub(super) Vec<(Lambda<'a>, Lambda<'a>)>);

/// An integer or a float. Booleans are not accepted as numbers.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
}

/// A list that can be indexed.
pub(super) struct Sequence<'a>(pub(super) List<'a>);

pub(super) struct Set<'a>(pub(super) List<'a>);

/// A parameter that receives the caller's scope, and consumes no argument.
pub(super) struct CallerScope<'a>(pub(super) Scope<'a>);

/// A parameter type that consumes any number of a call's arguments. `None` means that the overload
/// does not match.
pub(super) trait FromArguments<'a>: Sized {
    fn extract(
        arguments: &mut Arguments<'a>,
        name: &str,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Option<Self>>;
}

/// A parameter type that is converted from exactly one argument.
pub(super) trait FromArgument<'a>: Sized {
    fn convert(
        argument: &mut Argument<'a>,
        scope: &Scope<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Option<Self>>;
}

impl<'a, T: FromArgument<'a>> FromArguments<'a> for T {
    fn extract(
        arguments: &mut Arguments<'a>,
        name: &str,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Option<Self>> {
        (arguments.next(name)).map_or(Ok(None), |(argument, scope)| {
            T::convert(argument, scope, machine)
        })
    }
}

/// Null counts as an omitted argument, unless `T` accepts null.
impl<'a, T: FromArgument<'a>> FromArguments<'a> for Option<T> {
    fn extract(
        arguments: &mut Arguments<'a>,
        name: &str,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Option<Self>> {
        let Some((argument, scope)) = arguments.next(name) else {
            return Ok(Some(None));
        };
        let taken = T::convert(argument, scope, machine)?;
        let fits = taken.is_some() || matches!(argument, Argument::Evaluated(Value::Null));
        Ok(fits.then_some(taken))
    }
}

impl<'a, T: FromArgument<'a>> FromArguments<'a> for Vec<T> {
    fn extract(
        arguments: &mut Arguments<'a>,
        _: &str,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Option<Self>> {
        let count = (arguments.positional.len()).saturating_sub(arguments.positional_taken);
        (0..count)
            .map(|_| T::extract(arguments, "", machine))
            .collect()
    }
}

impl<'a> FromArguments<'a> for Pairs<'a> {
    fn extract(
        arguments: &mut Arguments<'a>,
        _: &str,
        _: &mut Machine<'a>,
    ) -> YaqlResult<Option<Self>> {
        arguments.pairs_taken = arguments.pairs.len();
        let lambda = |argument| Lambda::new(argument, &arguments.scope);
        let pairs = (arguments.pairs.iter()).map(|(key, value)| (lambda(key), lambda(value)));
        Ok(Some(Self(pairs.collect())))
    }
}

impl<'a> FromArguments<'a> for Bindings<'a> {
    fn extract(
        arguments: &mut Arguments<'a>,
        _: &str,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Option<Self>> {
        arguments.bindings(machine).map(Some)
    }
}

impl<'a> FromArguments<'a> for CallerScope<'a> {
    fn extract(
        arguments: &mut Arguments<'a>,
        _: &str,
        _: &mut Machine<'a>,
    ) -> YaqlResult<Option<Self>> {
        Ok(Some(Self(arguments.scope.clone())))
    }
}

impl<'a> FromArgument<'a> for Lambda<'a> {
    fn convert(
        argument: &mut Argument<'a>,
        scope: &Scope<'a>,
        _: &mut Machine<'a>,
    ) -> YaqlResult<Option<Self>> {
        Ok(Some(Self::new(argument, scope)))
    }
}

/// A text argument is charged by its length, which covers any work that is linear in the arguments.
impl<'a> FromArgument<'a> for SmolStr {
    fn convert(
        argument: &mut Argument<'a>,
        scope: &Scope<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Option<Self>> {
        match argument.evaluate(scope, machine)? {
            Value::Text(text) => machine.spend(2 * text.len()).map(|()| Some(text)),
            _ => Ok(None),
        }
    }
}

macro_rules! from_argument {
    ($($type:ty { $($pattern:pat $(if $guard:expr)? => $taken:expr),+ })*) => {$(
        impl<'a> FromArgument<'a> for $type {
            #[allow(unreachable_patterns, reason = "one type takes every value")]
            fn convert(argument: &mut Argument<'a>, scope: &Scope<'a>, machine: &mut Machine<'a>) -> YaqlResult<Option<Self>> {
                Ok(match argument.evaluate(scope, machine)? {
                    $($pattern $(if $guard)? => $taken,)+
                    _ => None,
                })
            }
        }
    )*};
}

from_argument! {
    Value<'a> { value => Some(value) }
    Cursor<'a> { value => value.cursor() }
    Sequence<'a> { value => value.as_sequence().cloned().map(Self) }
    Set<'a> { value => value.as_set().cloned().map(Self) }
    List<'a> { Value::List(list) => Some(list) }
    Dict<'a> { Value::Dict(dict) => Some(dict) }
    Rc<Regex> { Value::Regex(regex) => Some(regex) }
    Scope<'a> { Value::Context(scope) => Some(scope) }
    bool { Value::Bool(flag) => Some(flag) }
    i128 { Value::Integer(number) => Some(number), Value::Bool(flag) => Some(flag.into()) }
    Number { value => Self::of_value(&value) }
}

impl Number {
    pub(super) fn of_value(value: &Value<'_>) -> Option<Self> {
        match *value {
            Value::Integer(number) => Some(Self::Integer(number)),
            Value::Float(number) => Some(Self::Float(number)),
            _ => None,
        }
    }

    pub(super) fn to_float(self) -> f64 {
        match self {
            Self::Integer(number) => number as f64,
            Self::Float(number) => number,
        }
    }
}
