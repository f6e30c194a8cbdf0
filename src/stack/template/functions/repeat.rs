//! Copies of a value with variables replaced in its strings, for `repeat` and for groups.

use smol_str::SmolStr;

use super::Version;
use super::arguments::{
    CallFault, CallResult, CallStop, charged_clone, concatenated, field, list, map, text, wrong,
    wrong_type,
};
use super::strings::{Piece, pieces};
use crate::stack::data::Data;
use crate::stack::template::footprint::{self, Budget};

/// A value whose variables have been located. Every copy shares the parts that contain no variable.
pub(crate) struct Substitution<'a>(Part<'a>);

enum Part<'a> {
    Fixed(&'a Data),
    Text(Vec<Piece<'a>>),
    List(Vec<Part<'a>>),
    Map(Vec<(Vec<Piece<'a>>, Part<'a>)>),
}

impl<'a> Substitution<'a> {
    /// Locates a group's index variable in its members' properties. Map keys are not searched.
    pub(crate) fn of_member(
        value: &'a Data,
        variable: &str,
        budget: &mut Budget,
    ) -> Result<Self, CallFault> {
        Part::new(value, &[variable], false, budget)
            .map(Self)
            .or_else(|stop| match stop {
                CallStop::Fault(fault) => Err(fault),
                CallStop::Unknown => Ok(Self(Part::Fixed(&Data::Unknown))),
            })
    }

    pub(crate) fn for_member(&self, name: &str, budget: &mut Budget) -> Result<Data, CallFault> {
        self.0.filled(&[name], budget).or_else(|stop| match stop {
            CallStop::Fault(fault) => Err(fault),
            CallStop::Unknown => Ok(Data::Unknown),
        })
    }
}

impl<'a> Part<'a> {
    fn new(
        value: &'a Data,
        variables: &[&str],
        in_keys: bool,
        budget: &mut Budget,
    ) -> CallResult<Self> {
        budget.scan(footprint::VALUE)?;
        let find = |text, variables: &[&str], budget: &mut Budget| {
            pieces(text, variables.iter().copied().enumerate(), budget)
        };
        let is_plain =
            |pieces: &[Piece<'_>]| pieces.iter().all(|piece| matches!(piece, Piece::Text(_)));
        let is_fixed = |part: &Self| matches!(part, Self::Fixed(_));
        let varying = match value.plain() {
            Data::Text(text) => Some(find(text, variables, budget)?)
                .filter(|pieces| !is_plain(pieces))
                .map(Self::Text),
            Data::List(items) => {
                let parts = items
                    .iter()
                    .map(|item| Self::new(item, variables, in_keys, budget));
                Some(parts.collect::<CallResult<Vec<_>>>()?)
                    .filter(|parts| !parts.iter().all(is_fixed))
                    .map(Self::List)
            }
            Data::Map(_) => {
                let parts = value.written_entries().map(|(key, item)| {
                    let key = find(key, if in_keys { variables } else { &[] }, budget)?;
                    Ok((key, Self::new(item, variables, in_keys, budget)?))
                });
                let parts = parts.collect::<CallResult<Vec<_>>>()?;
                (!parts
                    .iter()
                    .all(|(key, part)| is_plain(key) && is_fixed(part)))
                .then_some(Self::Map(parts))
            }
            _ => None,
        };
        Ok(varying.unwrap_or(Self::Fixed(value)))
    }

    fn filled(&self, values: &[&str], budget: &mut Budget) -> CallResult {
        let text = |pieces: &[Piece<'_>], budget: &mut Budget| {
            budget.scan(pieces.len() * 16)?;
            let parts = pieces.iter().map(|piece| match piece {
                Piece::Text(text) => text,
                Piece::Key(index) => values.get(*index).copied().unwrap_or_default(),
            });
            concatenated(parts, budget)
        };
        match self {
            Self::Fixed(value) => charged_clone(value, budget),
            Self::Text(pieces) => text(pieces, budget),
            Self::List(parts) => {
                budget.spend(footprint::VALUE)?;
                Ok(Data::list(
                    parts
                        .iter()
                        .map(|part| part.filled(values, budget))
                        .collect::<CallResult<Vec<_>>>()?,
                ))
            }
            Self::Map(parts) => {
                budget.spend(footprint::VALUE + footprint::MAP)?;
                let entries = parts.iter().map(|(key, part)| {
                    Ok((
                        text(key, budget)?.as_str().cloned().unwrap_or_default(),
                        part.filled(values, budget)?,
                    ))
                });
                Ok(Data::ordered_map(entries.collect::<CallResult<_>>()?))
            }
        }
    }
}

pub(super) fn repeat(argument: &Data, version: Version, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given `for_each` and `template`";
    const RANGES: &str = "be given a map of variables to lists as `for_each`";
    let (for_each, template) = (
        field(argument, "for_each", MUST)?,
        field(argument, "template", MUST)?,
    );
    let is_in_step = match argument
        .get("permutations")
        .filter(|_| version >= Version::PIKE)
    {
        None => false,
        Some(Data::Bool(permutes)) => !permutes,
        Some(_) => return Err(wrong("be given true or false as `permutations`")),
    };
    let (mut variables, mut ranges, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
    for (variable, range) in map(for_each, RANGES)?.written_entries() {
        let items = match range.entries() {
            Some(_) if version >= Version::NEWTON => range
                .written_entries()
                .map(|entry| Data::text(entry.0.clone()))
                .collect(),
            _ if *range == Data::Null => Vec::new(),
            _ => list(range, RANGES)?.to_vec(),
        };
        budget.spend(items.len() * footprint::VALUE / 4)?;
        lengths.extend((*range != Data::Null).then_some(items.len()));
        variables.push(variable.as_str());
        ranges.push(items);
    }
    if variables.is_empty() || variables.contains(&"") {
        return Err(wrong_type(for_each, RANGES));
    }
    if is_in_step && lengths.windows(2).any(|pair| pair.first() != pair.last()) {
        return Err(wrong("be given lists of one length, without permutations"));
    }
    let copies = match is_in_step {
        true => ranges.iter().map(Vec::len).min().unwrap_or(0),
        false => ranges.iter().map(Vec::len).fold(1, usize::saturating_mul),
    };
    budget.spend(copies.saturating_mul(16 + 8 * ranges.len()))?;
    let (substitution, has_text) = (
        Part::new(template, &variables, true, budget)?,
        has_text(template),
    );
    let copy = |number: usize| {
        let (mut values, mut rest) = (Vec::with_capacity(ranges.len()), number);
        for range in ranges.iter().rev().filter(|_| has_text) {
            let item = range
                .get(if is_in_step {
                    number
                } else {
                    rest % range.len()
                })
                .unwrap_or(&Data::Null);
            values.push(
                text(item, "be given only strings to put into text; quote them")
                    .map(SmolStr::as_str)?,
            );
            rest /= range.len();
        }
        values.reverse();
        substitution.filled(&values, budget)
    };
    Ok(Data::list(
        (0..copies).map(copy).collect::<CallResult<Vec<_>>>()?,
    ))
}

fn has_text(value: &Data) -> bool {
    match value.plain() {
        Data::List(items) => items.iter().any(has_text),
        Data::Map(entries) => !entries.is_empty(),
        other => other.as_str().is_some(),
    }
}
