//! The functions that make text, or take it apart.

use std::cmp::Reverse;

use sha2::Digest;

use super::Function;
use super::arguments::{
    CallResult, concatenated, field, list, map, text, tuple, wrong, wrong_type,
};
use super::rendering::rendered;
use crate::stack::data::{Data, PathRules};
use crate::stack::template::footprint::{self, Budget};

/// A part of a text in which keys are being replaced.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    /// An occurrence of the key with this index.
    Key(usize),
}

/// Splits a text at the occurrences of the keys. Each key is searched for only in the text that
/// earlier keys left unmatched.
pub(super) fn pieces<'a, 'k>(
    whole: &'a str,
    keys: impl Iterator<Item = (usize, &'k str)>,
    budget: &mut Budget,
) -> CallResult<Vec<Piece<'a>>> {
    let mut pieces = vec![Piece::Text(whole)];
    for (index, key) in keys {
        budget.scan(whole.len() / 4 + (pieces.len() + 1) * (32 + key.len()))?;
        if !whole.contains(key) {
            continue;
        }
        for piece in std::mem::take(&mut pieces) {
            let Piece::Text(text) = piece else {
                pieces.push(piece);
                continue;
            };
            for (at, part) in text.split(key).enumerate() {
                if at > 0 {
                    budget.spend(footprint::VALUE)?;
                    pieces.push(Piece::Key(index));
                }
                pieces.extend((!part.is_empty()).then_some(Piece::Text(part)));
            }
        }
    }
    Ok(pieces)
}

pub(super) fn str_replace(
    function: Function,
    argument: &Data,
    takes_json: bool,
    budget: &mut Budget,
) -> CallResult {
    const MUST: &str = "be given `template` and `params`";
    let (template, params) = (
        field(argument, "template", MUST)?,
        field(argument, "params", MUST)?,
    );
    replace(function, template, params, takes_json, budget)
}

pub(super) fn fn_replace(argument: &Data, budget: &mut Budget) -> CallResult {
    let [params, template] = tuple(argument, "be given [params, template]")?;
    replace(Function::FnReplace, template, params, false, budget)
}

fn replace(
    function: Function,
    template: &Data,
    params: &Data,
    takes_json: bool,
    budget: &mut Budget,
) -> CallResult {
    let params = map(params, "be given a map of params")?
        .entries()
        .unwrap_or_default();
    let template = text(template, "be given a string as its template")?;
    if params.iter().any(|(key, _)| key.is_empty()) {
        return Err(wrong("be given no empty key"));
    }
    let mut keys: Vec<_> = params
        .iter()
        .map(|(key, _)| key.as_str())
        .enumerate()
        .collect();
    keys.sort_by_cached_key(|(_, key)| Reverse(key.chars().count()));
    let pieces = pieces(template, keys.into_iter(), budget)?;
    if matches!(
        function,
        Function::StrReplaceStrict | Function::StrReplaceVstrict
    ) {
        let mut used: Vec<_> = pieces
            .iter()
            .filter_map(|piece| {
                if let Piece::Key(at) = piece {
                    Some(at)
                } else {
                    None
                }
            })
            .collect();
        used.sort_unstable();
        used.dedup();
        if used.len() < params.len() {
            return Err(wrong("find every key of its params in its template"));
        }
    }
    let mut values = Vec::with_capacity(params.len());
    for (_, value) in params {
        let shown = rendered(value, takes_json, budget)?;
        let is_empty =
            shown.is_empty() || (value.as_str().is_none() && ["[]", "{}"].contains(&&*shown));
        if is_empty && function == Function::StrReplaceVstrict {
            return Err(wrong("be given no value that is null or empty"));
        }
        values.push(shown);
    }
    let parts = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => text,
        Piece::Key(index) => values.get(*index).map_or("", |value| value),
    });
    concatenated(parts, budget)
}

pub(super) fn join(argument: &Data, takes_several: bool, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given a delimiter and a list";
    let (delimiter, lists) = list(argument, MUST)?.split_first().ok_or(wrong(MUST))?;
    if lists.is_empty() || (lists.len() > 1 && !takes_several) {
        return Err(wrong(MUST));
    }
    let (delimiter, mut parts) = (
        text(delimiter, "be given a string as its delimiter")?,
        Vec::new(),
    );
    let is_skipped = |value: &&Data| {
        **value == Data::Null
            || (takes_several && value.as_str().is_some_and(|text| text.is_empty()))
    };
    let lists = lists
        .iter()
        .filter(|items| !is_skipped(items))
        .map(|items| list(items, MUST));
    let items = lists.collect::<CallResult<Vec<_>>>()?.into_iter().flatten();
    if items
        .clone()
        .any(|item| item.as_str().is_none() && item.as_text().is_some())
    {
        return Err(wrong("be given no number or boolean to join; quote it"));
    }
    for item in items {
        budget.spend(footprint::VALUE / 4)?;
        parts.push(rendered(item, takes_several, budget)?);
    }
    concatenated(
        parts
            .iter()
            .flat_map(|part| [delimiter.as_str(), part])
            .skip(1),
        budget,
    )
}

pub(super) fn split(argument: &Data, takes_index: bool, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given a delimiter and a string";
    let (delimiter, whole, index) = match list(argument, MUST)? {
        [delimiter, whole] => (delimiter, whole, None),
        [delimiter, whole, index] if takes_index => (delimiter, whole, Some(index)),
        _ => return Err(wrong(MUST)),
    };
    if *whole == Data::Null && takes_index {
        return Ok(Data::Null);
    }
    let delimiter = Some(text(delimiter, MUST)?).filter(|text| !text.is_empty());
    let delimiter = delimiter.ok_or(wrong("be given a delimiter that is not empty"))?;
    let piece = |piece| concatenated(std::iter::once(piece), budget);
    let all = Data::list(
        text(whole, MUST)?
            .split(delimiter.as_str())
            .map(piece)
            .collect::<CallResult<Vec<_>>>()?,
    );
    index.map_or(Ok(all.clone()), |index| {
        let found = all
            .select(std::slice::from_ref(index), PathRules::OfParameter)
            .cloned();
        found.ok_or_else(|| wrong_type(index, "be given the index of one of the pieces"))
    })
}

pub(super) fn digest(argument: &Data, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given an algorithm and a string";
    fn hex<D: Digest>(text: &str) -> String {
        D::digest(text)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }
    let [algorithm, input] = tuple(argument, MUST)?;
    let hex = match &*text(algorithm, MUST)?.to_ascii_lowercase() {
        "md5" => hex::<md5::Md5>,
        "sha1" => hex::<sha1::Sha1>,
        "sha224" => hex::<sha2::Sha224>,
        "sha256" => hex::<sha2::Sha256>,
        "sha384" => hex::<sha2::Sha384>,
        "sha512" => hex::<sha2::Sha512>,
        _ => {
            return Err(wrong(
                "be given md5, sha1, sha224, sha256, sha384 or sha512",
            ));
        }
    };
    let input = text(input, MUST)?;
    budget.spend(input.len())?;
    Ok(Data::text(hex(input)))
}
