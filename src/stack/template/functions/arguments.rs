//! Helpers that destructure a function's argument. Errors never quote the argument, since it may be
//! a secret.

use smol_str::SmolStr;

use crate::stack::data::Data;
use crate::stack::template::YaqlError;
use crate::stack::template::footprint::{self, Budget, Exhausted};

pub(crate) enum CallFault {
    /// What the function must do or be, as in "be given a list".
    Arguments(&'static str),
    Yaql(YaqlError),
    Exhausted(Exhausted),
}

pub(super) enum CallStop {
    Fault(CallFault),
    Unknown,
}

pub(super) type CallResult<T = Data> = Result<T, CallStop>;

impl From<Exhausted> for CallStop {
    fn from(exhausted: Exhausted) -> Self {
        Self::Fault(CallFault::Exhausted(exhausted))
    }
}

pub(super) fn wrong(must: &'static str) -> CallStop {
    CallStop::Fault(CallFault::Arguments(must))
}

/// Refuses a value of the wrong type. If the value is unknown, the result is unknown instead.
pub(super) fn wrong_type(value: &Data, must: &'static str) -> CallStop {
    if *value == Data::Unknown {
        CallStop::Unknown
    } else {
        wrong(must)
    }
}

pub(super) fn text<'a>(value: &'a Data, must: &'static str) -> CallResult<&'a SmolStr> {
    value.as_str().ok_or_else(|| wrong_type(value, must))
}

pub(super) fn list<'a>(value: &'a Data, must: &'static str) -> CallResult<&'a [Data]> {
    value.items().ok_or_else(|| wrong_type(value, must))
}

pub(super) fn tuple<'a, const N: usize>(
    value: &'a Data,
    must: &'static str,
) -> CallResult<&'a [Data; N]> {
    list(value, must)?.try_into().map_err(|_| wrong(must))
}

pub(super) fn map<'a>(value: &'a Data, must: &'static str) -> CallResult<&'a Data> {
    value
        .entries()
        .map(|_| value)
        .ok_or_else(|| wrong_type(value, must))
}

pub(super) fn map_or_null<'a>(value: &'a Data, must: &'static str) -> CallResult<&'a Data> {
    if *value == Data::Null {
        Ok(value)
    } else {
        map(value, must)
    }
}

pub(super) fn field<'a>(value: &'a Data, key: &str, must: &'static str) -> CallResult<&'a Data> {
    value.get(key).ok_or_else(|| wrong_type(value, must))
}

/// Charges for reading a whole value, and stops if any part of it is unknown.
pub(super) fn scanned<'a>(value: &'a Data, budget: &mut Budget) -> CallResult<&'a Data> {
    budget.scan(value.size().bytes)?;
    value.is_known().then_some(value).ok_or(CallStop::Unknown)
}

/// Concatenates the pieces, charging the budget before it allocates.
pub(super) fn concatenated<'a>(
    pieces: impl Iterator<Item = &'a str> + Clone,
    budget: &mut Budget,
) -> CallResult {
    let length = pieces.clone().map(str::len).fold(0, usize::saturating_add);
    budget.spend(footprint::VALUE.saturating_add(footprint::text(length)))?;
    let mut text = String::with_capacity(length);
    text.extend(pieces);
    Ok(Data::text(text))
}

/// Clones a value for a new list or map, and charges for the extra reference.
pub(super) fn charged_clone(value: &Data, budget: &mut Budget) -> CallResult {
    budget.spend(footprint::shared(value))?;
    Ok(value.clone())
}
