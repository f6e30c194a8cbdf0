//! Counts the histories that reach each situation, and those that get past each excuse.

use std::fmt;

pub use super::situations::{Excuse, Situation};

const _: () = assert!(Situation::ALL.len() <= 128 && Excuse::ALL.len() <= 64);

/// What one history has reached, with a bit for each situation and excuse.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seen {
    situations: u128,
    /// The excuses that applied at least once.
    excused: u64,
    /// The excuses that were considered at least once and did not apply.
    passed: u64,
    pub steps: u64,
    pub turns: u64,
    pub commits: u64,
}

impl Seen {
    pub fn note(&mut self, situation: Situation) {
        self.note_if(true, situation);
    }

    pub fn note_if(&mut self, is_so: bool, situation: Situation) {
        self.situations |= u128::from(is_so) << situation as u8;
    }

    /// Counts whether an excuse applies, and passes that on.
    pub fn excuses(&mut self, applies: bool, excuse: Excuse) -> bool {
        self.excused |= u64::from(applies) << excuse as u8;
        self.passed |= u64::from(!applies) << excuse as u8;
        applies
    }

    /// Counts an excuse that applies if a value is missing, and passes the value on.
    pub fn needs<T>(&mut self, value: Option<T>, excuse: Excuse) -> Option<T> {
        self.excuses(value.is_none(), excuse);
        value
    }

    /// Adds the situations and the excuses of a part of the same history.
    pub fn merge(&mut self, part: &Self) {
        self.situations |= part.situations;
        self.excused |= part.excused;
        self.passed |= part.passed;
    }
}

const TOTALS: [&str; 4] = ["histories", "steps", "turns", "commits"];

/// The totals, then a count for each situation, and then two for each excuse. They are printed in that order.
pub struct Tally(Vec<u64>);

impl Tally {
    pub fn add(&mut self, seen: &Seen) {
        let situations = (0..Situation::ALL.len()).map(|bit| (seen.situations >> bit & 1) as u64);
        let excuses = (0..Excuse::ALL.len())
            .flat_map(|bit| [seen.passed >> bit & 1, seen.excused >> bit & 1]);
        let totals = [1, seen.steps, seen.turns, seen.commits];
        self.add_counts(totals.into_iter().chain(situations).chain(excuses));
    }

    /// Adds the tally that another process has printed.
    pub fn add_printed(&mut self, output: &str) {
        let lines = output.lines().filter(|line| line.starts_with(' '));
        let words = lines.flat_map(str::split_whitespace);
        let counts = Vec::from_iter(words.filter_map(|word| word.parse().ok()));
        assert_eq!(counts.len(), self.0.len(), "there is no tally in {output}");
        self.add_counts(counts.into_iter());
    }

    pub fn never_reached(&self) -> Vec<Situation> {
        let counts = Situation::ALL.iter().zip(&self.0[TOTALS.len()..]);
        let missed = counts.filter(|(_, count)| **count == 0);
        missed.map(|(situation, _)| *situation).collect()
    }

    fn add_counts(&mut self, counts: impl Iterator<Item = u64>) {
        (self.0.iter_mut().zip(counts)).for_each(|(sum, count)| *sum += count);
    }
}

impl Default for Tally {
    fn default() -> Self {
        Self(vec![
            0;
            TOTALS.len()
                + Situation::ALL.len()
                + 2 * Excuse::ALL.len()
        ])
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (totals, rest) = self.0.split_at(TOTALS.len());
        let (situations, excuses) = rest.split_at(Situation::ALL.len());
        writeln!(f, "\nTotals:")?;
        for (count, name) in totals.iter().zip(TOTALS) {
            writeln!(f, " {count:>10} {name}")?;
        }
        writeln!(f, "Histories that reached each situation:")?;
        for (count, situation) in situations.iter().zip(Situation::ALL) {
            writeln!(f, " {count:>10} {situation:?}")?;
        }
        writeln!(
            f,
            "Histories that got past each excuse at least once, and that needed it at least once:"
        )?;
        for (counts, excuse) in excuses.chunks(2).zip(Excuse::ALL) {
            writeln!(f, " {:>10} {:>10} {excuse:?}", counts[0], counts[1])?;
        }
        Ok(())
    }
}
