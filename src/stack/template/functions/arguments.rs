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

pub(super) enum Stop {
    Fault(CallFault),
    Unknown,
}

pub(super) type Outcome<T = Data> = Result<T, Stop>;

impl From<Exhausted> for Stop {
    fn from(exhausted: Exhausted) -> Self {
        Self::Fault(CallFault::Exhausted(exhausted))
    }
}

pub(super) fn wrong(must: &'static str) -> Stop {
    Stop::Fault(CallFault::Arguments(must))
}

/// Refuses a value of the wrong type. If the value is unknown, the result is unknown instead.
pub(super) fn unfit(value: &Data, must: &'static str) -> Stop {
    if *value == Data::Unknown {
        Stop::Unknown
    } else {
        wrong(must)
    }
}

pub(super) fn text<'a>(value: &'a Data, must: &'static str) -> Outcome<&'a SmolStr> {
    value.as_str().ok_or_else(|| unfit(value, must))
}

pub(super) fn list<'a>(value: &'a Data, must: &'static str) -> Outcome<&'a [Data]> {
    value.items().ok_or_else(|| unfit(value, must))
}

pub(super) fn tuple<'a, const N: usize>(
    value: &'a Data,
    must: &'static str,
) -> Outcome<&'a [Data; N]> {
    list(value, must)?.try_into().map_err(|_| wrong(must))
}

pub(super) fn map<'a>(value: &'a Data, must: &'static str) -> Outcome<&'a Data> {
    value
        .entries()
        .map(|_| value)
        .ok_or_else(|| unfit(value, must))
}

pub(super) fn map_or_null<'a>(value: &'a Data, must: &'static str) -> Outcome<&'a Data> {
    if *value == Data::Null {
        Ok(value)
    } else {
        map(value, must)
    }
}

pub(super) fn field<'a>(value: &'a Data, key: &str, must: &'static str) -> Outcome<&'a Data> {
    value.get(key).ok_or_else(|| unfit(value, must))
}

/// Charges for reading a whole value, and stops if any part of it is unknown.
pub(super) fn scanned<'a>(value: &'a Data, budget: &mut Budget) -> Outcome<&'a Data> {
    budget.scan(value.size().bytes)?;
    value.is_known().then_some(value).ok_or(Stop::Unknown)
}

/// Concatenates the pieces, charging the budget before it allocates.
pub(super) fn concatenated<'a>(
    pieces: impl Iterator<Item = &'a str> + Clone,
    budget: &mut Budget,
) -> Outcome {
    let length = pieces.clone().map(str::len).fold(0, usize::saturating_add);
    budget.spend(footprint::VALUE.saturating_add(footprint::text(length)))?;
    let mut text = String::with_capacity(length);
    text.extend(pieces);
    Ok(Data::text(text))
}

/// Clones a value for a new list or map, and charges for the extra reference.
pub(super) fn held(value: &Data, budget: &mut Budget) -> Outcome {
    budget.spend(footprint::shared(value))?;
    Ok(value.clone())
}
