//! Python's regular expressions, with a bound on the work.
//!
//! `parse` reads a pattern into a `tree`. For each kind of text, `lower` and `emit` translate that
//! tree for `fancy-regex`, and `cost` says what the translation may take to compile and to run.

mod cost;
mod emit;
mod lower;
mod parse;
mod tree;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use fancy_regex::{CompileError, Error, RegexBuilder, RuntimeError};
use smol_str::SmolStr;

use self::cost::Cost;
use self::lower::{Goal, Usage};
use self::parse::Pattern;
use super::footprint::{Budget, Exhausted};

pub(crate) use self::parse::Flags;

const MAX_PATTERN_BYTES: usize = 4096;

/// The engine does not report how often it backtracked. A search therefore tries these limits in
/// turn, and is charged in full for each one that it tries.
const BACKTRACK_LIMITS: [usize; 8] = [
    1 << 4,
    1 << 6,
    1 << 8,
    1 << 10,
    1 << 12,
    1 << 14,
    1 << 17,
    1 << 20,
];

/// The engine does not report an automaton's size either, so compiling tries and pays for these
/// limits in turn.
const SIZE_LIMITS: [usize; 7] = [
    1 << 13,
    1 << 15,
    1 << 17,
    1 << 19,
    1 << 21,
    1 << 23,
    1 << 25,
];

/// A longer text is searched as Unicode, because checking it for ASCII before each match would take
/// quadratic time.
const MAX_BYTES_TO_CLASSIFY: usize = 1 << 14;

pub(crate) enum RegexFault {
    Invalid,
    TooCostly,
    Exhausted(Exhausted),
}

impl From<Exhausted> for RegexFault {
    fn from(exhausted: Exhausted) -> Self {
        Self::Exhausted(exhausted)
    }
}

/// The byte range of each group that took part in a match. The first is the whole match.
pub(crate) type Groups = Vec<Option<Range<usize>>>;

/// A valid pattern. It is compiled for each usage when that is first needed, and clones share the
/// result.
#[derive(Clone)]
pub(crate) struct Regex(Arc<Shared>);

struct Shared {
    pattern: Pattern,
    pattern_bytes: usize,
    /// One translation for each combination of goal and kind of text.
    translations: [OnceLock<Box<Translation>>; 12],
}

struct Translation {
    source: String,
    cost: Cost,
    /// One compiled engine for each of the [`BACKTRACK_LIMITS`].
    engines: [OnceLock<fancy_regex::Regex>; BACKTRACK_LIMITS.len()],
}

impl Regex {
    pub(crate) fn new(
        pattern: &str,
        flags: Flags,
        budget: &mut Budget,
    ) -> Result<Self, RegexFault> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(RegexFault::Invalid);
        }
        budget.spend(tree_bytes(pattern.len()))?;
        Ok(Self(Arc::new(Shared {
            pattern: parse::parse(pattern, flags).ok_or(RegexFault::Invalid)?,
            pattern_bytes: pattern.len(),
            translations: Default::default(),
        })))
    }

    /// Whether the pattern matches the whole text, as in Python's `fullmatch`.
    pub(crate) fn is_full_match(
        &self,
        text: &str,
        budget: &mut Budget,
    ) -> Result<bool, RegexFault> {
        let translation = self.translation(Goal::Span, text, budget)?;
        let price = |limit| translation.cost.of_attempt(limit, text.len());
        translation.run(budget, price, |engine| engine.is_match(text))
    }

    /// The match that Python's `finditer` gives after the one at `previous`, or the first one.
    pub(crate) fn next_match(
        &self,
        text: &str,
        previous: Option<&Range<usize>>,
        budget: &mut Budget,
    ) -> Result<Option<Groups>, RegexFault> {
        let start = previous.map_or(0, |previous| previous.end);
        let Some(rest) = text.get(start..) else {
            return Ok(None);
        };
        let goal = match previous {
            Some(previous) if previous.is_empty() => Goal::Advance,
            _ => Goal::Search,
        };
        let translation = self.translation(goal, text, budget)?;
        let cost = &translation.cost;
        budget.spend((self.group_count() + 4) * size_of::<Option<Range<usize>>>())?;
        let search = |engine: &fancy_regex::Regex| {
            let groups = engine.captures_from_pos(text, start)?.map(|captures| {
                let range = |group| Some(captures.get(group)?.range());
                Groups::from_iter((0..=self.group_count()).map(range))
            });
            Ok(groups)
        };
        if cost.backtracks {
            return translation.run(budget, |limit| cost.of_attempt(limit, text.len()), search);
        }
        // Require enough budget to read the rest of the text, but charge only for what the
        // automaton can have read.
        afford(budget, cost.of_reading(rest.len()))?;
        let groups = translation.run(budget, |_| 0, search)?;
        let whole = groups.iter().flatten().flatten().next();
        let end = whole.map_or(text.len(), |whole| whole.end);
        let overshoot = cost.overshoot(text.as_bytes().get(end..).unwrap_or_default());
        budget.spend(cost.of_reading(end.saturating_sub(start) + overshoot))?;
        Ok(groups)
    }

    /// The name and number of each named group.
    pub(crate) fn group_names(&self) -> &[(SmolStr, usize)] {
        &self.0.pattern.group_names
    }

    /// The number of groups, without the whole match.
    pub(crate) fn group_count(&self) -> usize {
        self.0.pattern.group_count
    }

    fn translation(
        &self,
        goal: Goal,
        text: &str,
        budget: &mut Budget,
    ) -> Result<&Translation, RegexFault> {
        let is_classified = goal == Goal::Span || text.len() <= MAX_BYTES_TO_CLASSIFY;
        budget.spend(if is_classified { text.len() / 64 } else { 0 })?;
        let usage = Usage {
            goal,
            is_ascii: is_classified && text.is_ascii(),
            ends_in_newline: text.ends_with('\n'),
        };
        let index = 4 * goal as usize
            + 2 * usize::from(usage.is_ascii)
            + usize::from(usage.ends_in_newline);
        let translation = get_or_try_init(&self.0.translations[index], || {
            budget.spend(size_of::<Translation>() + 4 * tree_bytes(self.0.pattern_bytes))?;
            let root = usage.lower(&self.0.pattern.root);
            Ok(Box::new(Translation {
                source: root.to_string(),
                cost: Cost::of(&root),
                engines: Default::default(),
            }))
        });
        Ok(translation?)
    }
}

impl Translation {
    /// Runs a search with rising backtrack limits, and charges `price` for each limit tried. Every
    /// search goes through this function.
    fn run<T>(
        &self,
        budget: &mut Budget,
        price: impl Fn(usize) -> usize,
        search: impl Fn(&fancy_regex::Regex) -> fancy_regex::Result<T>,
    ) -> Result<T, RegexFault> {
        for (slot, limit) in self.engines.iter().zip(BACKTRACK_LIMITS) {
            let engine = get_or_try_init(slot, || self.compile(limit, budget))?;
            budget.spend(afford(budget, price(limit))?)?;
            match search(engine) {
                Ok(found) => return Ok(found),
                Err(Error::RuntimeError(RuntimeError::BacktrackLimitExceeded)) => {}
                Err(_) => break,
            }
        }
        Err(RegexFault::TooCostly)
    }

    fn compile(
        &self,
        backtrack_limit: usize,
        budget: &mut Budget,
    ) -> Result<fancy_regex::Regex, RegexFault> {
        let mut builder = RegexBuilder::new(&self.source);
        // Disable optimization, because the costs were computed for the pattern as written.
        builder.optimize(false).backtrack_limit(backtrack_limit);
        for size in SIZE_LIMITS {
            // Each automaton is built forwards and backwards.
            let automata = (2 * size).saturating_mul(self.cost.automata);
            budget.spend(automata.saturating_add(self.cost.parsing))?;
            match builder.delegate_size_limit(size).build() {
                Ok(engine) => return Ok(engine),
                Err(Error::CompileError(error)) if is_too_large(&error) => {}
                Err(_) => return Err(RegexFault::Invalid),
            }
        }
        Err(RegexFault::TooCostly)
    }
}

fn is_too_large(error: &CompileError) -> bool {
    matches!(error, CompileError::InnerError(inner) if inner.size_limit().is_some())
}

/// The memory of a pattern's tree.
fn tree_bytes(pattern_bytes: usize) -> usize {
    (pattern_bytes + 4) * 128
}

/// Returns `price` if the budget can cover it, without spending it. Otherwise reports the pattern
/// as too costly.
fn afford(budget: &Budget, price: usize) -> Result<usize, RegexFault> {
    let mut trial = *budget;
    trial
        .spend(price)
        .map(|()| price)
        .map_err(|_| RegexFault::TooCostly)
}

fn get_or_try_init<T>(
    slot: &OnceLock<T>,
    make: impl FnOnce() -> Result<T, RegexFault>,
) -> Result<&T, RegexFault> {
    if let Some(made) = slot.get() {
        return Ok(made);
    }
    let made = make()?;
    Ok(slot.get_or_init(|| made))
}
