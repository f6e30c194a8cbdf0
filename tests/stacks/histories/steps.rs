//! What a random history is made of. A step names what it acts on by a number, so that any step can be left out.

use fastrand::Rng;
use orchstate::ActionKind;
use orchstate::testing::Design;

/// A stack's first design, and what then happens to it.
#[derive(Clone, Debug)]
pub struct Script {
    pub first: Design,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Makes a request, and leaves it to later steps.
    Ask(Ask),
    /// Previews a request, makes it, takes it to its end without a failure, and compares.
    Follow(Ask),
    Claim(usize),
    /// The cloud does an action in flight, and its answer is still on its way.
    Perform(u8),
    Report(u8),
    Fail {
        which: u8,
        half: bool,
    },
    /// Works until an action of this kind comes up, after this many that succeed, and fails it.
    FailNext(ActionKind, usize),
    /// The cloud is too busy for an action in flight.
    TryAgain(u8),
    /// Every worker is lost, with any answer that was on its way. The cloud gives it again if asked.
    LoseWorkers,
    /// Claims and reports this many times.
    Work(usize),
    Cancel,
    Check,
    Mark(u8),
    /// Someone deletes an object behind the stack's back.
    Lose(u8),
    /// Another stack adopts an object by `external_id`.
    Adopt(u8),
    /// That other stack is deleted.
    Disown,
    /// Lets this many seconds pass.
    Wait(u64),
    Restart,
}

#[derive(Clone, Debug)]
pub enum Ask {
    Submit {
        design: Draft,
        rollback: bool,
        timeout: bool,
    },
    RollBack,
    Retry,
    Repair,
    Delete,
}

/// Where the design of a request comes from.
#[derive(Clone, Debug)]
pub enum Draft {
    New(Design),
    /// That of an earlier request, counting back from the last.
    Again(u8),
    /// The last one, edited with this seed.
    Edited(u64),
}

/// More turns than any request needs.
pub const TO_THE_END: usize = 1000;

impl Script {
    pub fn random(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let first = Design::random(rng.u64(..));
        let mut steps = Vec::from_iter((rng.u8(..100) < 75).then_some(Step::Work(TO_THE_END)));
        for _ in 0..rng.u8(1..8) {
            // An episode is a request, and a few things that befall it.
            match rng.u8(..100) {
                0..20 => steps.push(Step::Follow(ask(&mut rng))),
                _ => steps.push(Step::Ask(ask(&mut rng))),
            }
            if rng.u8(..100) < 20 {
                steps.push(fail_next(&mut rng));
            }
            steps.extend((0..rng.u8(..6)).map(|_| event(&mut rng)));
        }
        if rng.bool() {
            steps.push(Step::Follow(Ask::RollBack));
        }
        if rng.u8(..100) < 60 {
            steps.push(Step::Follow(submit(&mut rng)));
        }
        Self { first, steps }
    }

    /// The scripts that lack one step, or one detail of a design.
    pub fn simpler(&self) -> impl Iterator<Item = Self> {
        let with = |at: usize, replacement: Option<Step>| {
            let mut script = self.clone();
            script.steps.splice(at..=at, replacement);
            script
        };
        let shorter = (0..self.steps.len()).rev().map(move |at| with(at, None));
        let plainer = (self.steps.iter().enumerate()).flat_map(move |(at, step)| {
            (step.simpler().into_iter()).map(move |step| with(at, Some(step)))
        });
        let smaller = self.first.simpler().into_iter().map(|first| Self {
            first,
            steps: self.steps.clone(),
        });
        shorter.chain(smaller).chain(plainer)
    }
}

impl Step {
    fn simpler(&self) -> Vec<Self> {
        let (ask, wrap): (_, fn(Ask) -> Self) = match self {
            Self::Ask(ask) => (ask, Self::Ask),
            Self::Follow(ask) => (ask, Self::Follow),
            _ => return Vec::new(),
        };
        let Ask::Submit {
            design: Draft::New(design),
            rollback,
            timeout,
        } = ask
        else {
            return Vec::new();
        };
        let submit = |design| Ask::Submit {
            design: Draft::New(design),
            rollback: *rollback,
            timeout: *timeout,
        };
        design.simpler().into_iter().map(submit).map(wrap).collect()
    }
}

fn submit(rng: &mut Rng) -> Ask {
    Ask::Submit {
        design: match rng.u8(..100) {
            0..12 => Draft::New(Design::random(rng.u64(..))),
            12..32 => Draft::Again(rng.u8(..3)),
            _ => Draft::Edited(rng.u64(..)),
        },
        rollback: rng.u8(..100) < 35,
        timeout: rng.u8(..100) < 15,
    }
}

fn ask(rng: &mut Rng) -> Ask {
    match rng.u8(..100) {
        0..76 => submit(rng),
        76..87 => Ask::RollBack,
        87..95 => Ask::Retry,
        95..98 => Ask::Repair,
        _ => Ask::Delete,
    }
}

fn fail_next(rng: &mut Rng) -> Step {
    let kinds = [ActionKind::Create, ActionKind::Update, ActionKind::Delete];
    Step::FailNext(kinds[rng.usize(..3)], rng.usize(..2))
}

fn event(rng: &mut Rng) -> Step {
    let which = rng.u8(..60);
    match rng.u8(..100) {
        0..13 => Step::Claim(rng.usize(1..4)),
        13..17 => Step::Perform(which),
        17..27 => Step::Report(which),
        27..38 => Step::Fail {
            which,
            half: rng.bool(),
        },
        38..46 => fail_next(rng),
        46..49 => Step::TryAgain(which),
        49..51 => Step::LoseWorkers,
        51..66 => Step::Work(rng.usize(1..6)),
        66..78 => Step::Work(TO_THE_END),
        78..83 => Step::Cancel,
        83..86 => Step::Check,
        86..88 => Step::Mark(which),
        88..90 => Step::Lose(which),
        90..92 => Step::Adopt(which),
        92..93 => Step::Disown,
        93..98 => Step::Wait([1, 10][rng.usize(..2)]),
        _ => Step::Restart,
    }
}
