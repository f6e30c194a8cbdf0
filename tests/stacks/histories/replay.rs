//! Runs many histories, and prints a short replay for each kind of fault that they find.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::run::{History, Verdict};
use super::steps::Script;

/// What happened in a history. Only a replay keeps it.
pub struct Log(Option<RefCell<Vec<String>>>);

impl Log {
    pub fn none() -> Self {
        Self(None)
    }

    pub fn kept() -> Self {
        Self(Some(RefCell::default()))
    }

    pub fn is_kept(&self) -> bool {
        self.0.is_some()
    }

    pub fn text(&self, write: impl FnOnce() -> String) -> String {
        self.is_kept().then(write).unwrap_or_default()
    }

    pub fn note(&self, line: impl FnOnce() -> String) {
        if let Some(lines) = &self.0 {
            lines.borrow_mut().push(line());
        }
    }

    pub fn lines_without(&self, start: &str) -> Vec<String> {
        let lines = self.0.iter().flat_map(RefCell::take);
        lines.filter(|line| !line.starts_with(start)).collect()
    }

    /// The lines, with the steps of one action joined where nothing came between them.
    pub fn print(&self) -> String {
        let mut printed: Vec<String> = Vec::new();
        for line in self.0.iter().flat_map(RefCell::take) {
            let done = line
                .strip_prefix("  do ")
                .and_then(|rest| rest.split_once(": "));
            let last = printed.last().map_or("", String::as_str);
            if done.is_some_and(|(action, _)| last.strip_prefix("  claim ") == Some(action)) {
                *printed.last_mut().unwrap() = line.replacen("do", "claim, do", 1);
            } else if (line.strip_prefix("  report "))
                .is_some_and(|action| last.contains(&format!("do {action}: ")))
            {
                *printed.last_mut().unwrap() = last.replacen("do ", "do, report ", 1);
            } else {
                printed.push(line);
            }
        }
        printed.join("\n").replace("claim, do, report ", "")
    }
}

/// A run stops once this many histories have failed.
const MOST_FAILURES: usize = 10_000;

/// Plays the history of each seed on all cores, and panics with the replays if any fails.
pub fn run(seeds: Range<u64>, then: fn(&History<'_>) -> Verdict) {
    let (next, failures) = (AtomicU64::new(seeds.start), Mutex::new(Vec::new()));
    let work = || loop {
        let seed = next.fetch_add(1, Ordering::Relaxed);
        if seed >= seeds.end || failures.lock().unwrap().len() >= MOST_FAILURES {
            return;
        }
        if let Some(fault) = fault_of(&Script::random(seed), &Log::none(), then) {
            failures.lock().unwrap().push((seed, fault));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let mut by_kind = BTreeMap::<String, Vec<u64>>::new();
    for (seed, fault) in failures.into_inner().unwrap() {
        by_kind.entry(kind_of(&fault)).or_default().push(seed);
    }
    let mut summary = String::new();
    for (kind, seeds) in &mut by_kind {
        seeds.sort_unstable();
        println!("{}\n", replay(seeds[0], then));
        let (count, first) = (seeds.len(), &seeds[..seeds.len().min(8)]);
        summary += &format!("\n{count:6} x {kind}, with the seeds {first:?}");
    }
    let played = next.into_inner().min(seeds.end) - seeds.start;
    assert!(
        by_kind.is_empty(),
        "of {played} histories, these failed:{summary}"
    );
}

fn fault_of(script: &Script, log: &Log, then: fn(&History<'_>) -> Verdict) -> Option<String> {
    let play = || then(&History::play(script, true, log)?);
    match catch_unwind(AssertUnwindSafe(play)) {
        Ok(verdict) => verdict.err().map(|fault| fault.to_string()),
        Err(_) => Some("something panicked".into()),
    }
}

/// The words of a fault before it names any resource or object.
fn kind_of(fault: &str) -> String {
    let is_plain = |word: &&str| {
        !word.contains(|letter: char| {
            letter.is_ascii_digit() || letter.is_ascii_uppercase() || letter == '"'
        })
    };
    let start = Vec::from_iter(
        fault
            .lines()
            .take(1)
            .flat_map(|line| line.split(": ").take(2)),
    )
    .join(": ");
    Vec::from_iter(start.split(' ').take_while(is_plain)).join(" ")
}

/// Shrinks a failing history for as long as it fails in the same way, and tells what then happens in it.
fn replay(seed: u64, then: fn(&History<'_>) -> Verdict) -> String {
    let mut script = Script::random(seed);
    let kind = |script: &Script| fault_of(script, &Log::none(), then).as_deref().map(kind_of);
    let wanted = kind(&script);
    // Each round goes on from the place where the last one found something, and a whole idle round ends it.
    let (mut skipped, mut has_shrunk) = (0, false);
    loop {
        let found = (script.simpler().enumerate().skip(skipped))
            .find(|(_, simpler)| kind(simpler) == wanted);
        match found {
            Some((at, simpler)) => (script, skipped, has_shrunk) = (simpler, at, true),
            None if has_shrunk => (skipped, has_shrunk) = (0, false),
            None => break,
        }
    }
    let log = Log::kept();
    let fault = fault_of(&script, &log, then).unwrap_or_default();
    let text = without_run_ids(&format!("{}\nFAULT: {fault}", log.print()));
    format!("---- PROPTEST_CASES=1 PROPTEST_RNG_SEED={seed}, shrunk:\n{text}")
}

/// Every record's id ends in the same 16 digits, which only make lines long.
fn without_run_ids(text: &str) -> String {
    let is_run = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    let mut parts = text.split('-');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| match part.split_at_checked(16) {
        Some((digits, rest)) if is_run(digits) => text + rest,
        _ => text + "-" + part,
    })
}
