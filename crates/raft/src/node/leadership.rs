//! The work that a node does while it is the elected leader.
//!
//! Any failure ends the [`Tenure`]: all staged commits fail, and the host's tasks are dropped. The
//! next tenure begins by committing a blank entry, so it starts with no commit in flight.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use openraft::raft::WriteOption;
use openraft::raft::linearizable_read::{Linearizer, LinearizerOption};
use openraft::{ChangeMembers, ReadPolicy};
use orchstate::{Outbox, Stopper};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::{Instant, sleep, sleep_until};

use super::shared::{Admission, Duty, Shared, Standing, Tenure};
use super::upgrade;
use crate::consensus::{Term, Types, Verdict};
use crate::pieces::Piece;
use crate::problems::Subject;

/// Why a tenure has ended. The callers of staged commits get this reason in their errors.
#[derive(Debug)]
struct Ended(String);

impl<E: std::error::Error> From<E> for Ended {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

pub(crate) struct Leadership {
    pub(crate) shared: Arc<Shared>,
    pub(crate) outbox: Outbox,
    pub(crate) admissions: UnboundedReceiver<Admission>,
}

impl Leadership {
    /// Runs until the state halts, and returns the cause.
    pub(crate) async fn run(&mut self) -> String {
        let (shared, mut tenure) = (Arc::clone(&self.shared), Tenure::default());
        // Dropping an admission refuses its caller. This list outlives each tenure, so that callers
        // are refused only after the standing has been updated to show why.
        let mut admitting = Vec::new();
        loop {
            let term = tokio::select! {
                biased;
                term = elected(&shared) => term,
                halted = self.refuse_all() => return halted,
            };
            tenure = tenure.next();
            let Err(Ended(reason)) = tokio::select! {
                ended = keep_majority(&shared, term) => ended,
                ended = self.hold_office(term, tenure, &mut admitting) => ended,
            };
            shared.standing.send_replace(Standing::Following);
            self.outbox.fail_staged(reason);
            admitting.clear();
            tokio::select! {
                () = sleep(shared.timing.beat()) => {}
                halted = self.refuse_all() => return halted,
            }
        }
    }

    async fn refuse_all(&mut self) -> String {
        loop {
            tokio::select! {
                Some(admission) = self.admissions.recv() => drop(admission),
                batch = self.outbox.recv_async() => match batch {
                    Ok(batch) => batch.fail("the node has stopped leading"),
                    Err(halted) => return halted.to_string(),
                },
            }
        }
    }

    async fn hold_office(
        &mut self,
        term: Term,
        tenure: Tenure,
        admitting: &mut Vec<Admission>,
    ) -> Result<Infallible, Ended> {
        let shared = &*self.shared;
        // Raft accepts no entry until a majority has answered.
        drop(confirm_majority(shared, term).await?);
        shared.raft.write_blank().await?;
        block_in_place(|| shared.state.take_over())?;
        self.outbox.fail_staged("the node had stopped leading");
        let duty = match shared.state.snapshot().needs_migration() {
            true => Duty::Upgrading,
            false => Duty::Serving,
        };
        (shared.standing).send_replace(Standing::InOffice(tenure, duty));

        tokio::select! {
            ended = admit_callers(shared, term, tenure, &mut self.admissions, admitting) => ended,
            ended = propose_batches(shared, term, &mut self.outbox) => ended,
            ended = finish_changes_of_membership(shared) => ended,
            ended = serve(shared, tenure) => ended,
        }
    }
}

async fn elected(shared: &Shared) -> Term {
    loop {
        if let Ok(leader) = shared.raft.as_leader() {
            return leader.to_committed_leader_id();
        }
        let wait = shared.raft.wait(None);
        if (wait
            .metrics(|now| now.state.is_leader(), "an election")
            .await)
            .is_err()
        {
            // Raft has stopped, and so this future is about to be dropped.
            std::future::pending::<()>().await;
        }
        tokio::task::yield_now().await;
    }
}

/// Sends a round of heartbeats, and waits until a majority has answered it in this term.
async fn confirm_majority(shared: &Shared, term: Term) -> Result<Linearizer<Types>, Ended> {
    let fresh = LinearizerOption::from(ReadPolicy::ReadIndex);
    let option = fresh.with_wait_timeout(shared.timing.patience());
    let confirmed = shared.raft.get_read_linearizer(option).await.ok();
    (confirmed.filter(|read| *read.read_log_id().committed_leader_id() == term))
        .ok_or_else(|| Ended("a majority no longer follows the node".into()))
}

async fn keep_majority(shared: &Shared, term: Term) -> Result<Infallible, Ended> {
    loop {
        drop(confirm_majority(shared, term).await?);
        sleep(shared.timing.beat()).await;
    }
}

/// Confirms the majority for waiting callers. All the callers that are waiting when a round of
/// heartbeats starts share that round.
async fn admit_callers(
    shared: &Shared,
    term: Term,
    tenure: Tenure,
    admissions: &mut UnboundedReceiver<Admission>,
    admitting: &mut Vec<Admission>,
) -> Result<Infallible, Ended> {
    while admissions.recv_many(admitting, usize::MAX).await > 0 {
        let confirmed = confirm_majority(shared, term).await?;
        confirmed.await_ready(&shared.raft).await?;
        for admission in admitting.drain(..) {
            let _caller_may_be_gone = admission.send(tenure);
        }
    }
    Err(Ended("the node has stopped".into()))
}

/// Proposes one batch at a time, while the next batch gathers in the outbox. The callers get their
/// answers when the state machine applies the batch.
async fn propose_batches(
    shared: &Shared,
    term: Term,
    outbox: &mut Outbox,
) -> Result<Infallible, Ended> {
    let (mut number, mut last_round) = (0, Duration::ZERO);
    loop {
        let batch = gather(outbox, shared.writers.take_peak(), last_round).await?;
        let (pieces, start) = (Piece::cut(number, batch), Instant::now());
        let in_this_term = WriteOption::expect_leader(term);
        let mut answers = shared.raft.client_write_many(pieces, in_this_term).await?;
        while let Some(answer) = answers.next().await {
            if answer?.ok().map(|written| written.response) != Some(Verdict::Accepted) {
                return Err(Ended(
                    "the node stopped leading while the commit was proposed".into(),
                ));
            }
        }
        (number, last_round) = (number + 1, start.elapsed());
    }
}

/// Takes the next commits from the outbox. If there are fewer commits than the last round had
/// `writers`, this waits briefly for more.
///
/// Writers that were just answered tend to write again. Without the wait they would split into
/// groups, and each group would wait for another group's sync before its own. A lone writer never
/// waits.
async fn gather(outbox: &mut Outbox, writers: usize, last_round: Duration) -> Result<Bytes, Ended> {
    const TIMER_RESOLUTION: Duration = Duration::from_millis(1);
    const LONGEST_WAIT: Duration = Duration::from_millis(5);
    let (mut bytes, mut commits, wait) = (Vec::new(), 0, LONGEST_WAIT.min(last_round / 2));
    let mut batch = outbox.recv_async().await?;
    let deadline = Instant::now() + wait;
    loop {
        for changes in &batch {
            bytes.extend_from_slice(changes.as_bytes());
            commits += 1;
        }
        batch.confirm();
        if commits >= writers || wait < TIMER_RESOLUTION {
            return Ok(bytes.into());
        }
        batch = tokio::select! {
            biased;
            () = sleep_until(deadline) => return Ok(bytes.into()),
            batch = outbox.recv_async() => batch?,
        };
    }
}

/// A change of voters takes two entries. This task appends the second entry if the caller or the
/// leader that began the change is gone.
async fn finish_changes_of_membership(shared: &Shared) -> Result<Infallible, Ended> {
    loop {
        sleep(shared.timing.beat()).await;
        let Ok(_changing) = shared.changing.try_lock() else {
            continue;
        };
        let members = shared.metrics().membership_config;
        if members.get_joint_config().len() > 1 {
            let nothing_new = ChangeMembers::AddVoterIds([].into());
            let _tried_again_at_the_next_beat =
                shared.raft.change_membership(nothing_new, false).await;
        }
    }
}

/// Runs any pending migrations, and then runs the timer until the node is told to hand over.
async fn serve(shared: &Shared, tenure: Tenure) -> Result<Infallible, Ended> {
    let told_to_leave = shared.standing_where(|standing| match standing {
        Standing::InOffice(_, Duty::Leaving(successor)) => Some(*successor),
        _ => None,
    });
    let work = async {
        upgrade::migrate_when_ready(shared, tenure).await;
        shared.switch_duty(tenure, Duty::Serving);
        run_timer(shared).await
    };
    let successor = tokio::select! {
        biased;
        successor = told_to_leave => successor,
        never = work => match never {},
    };
    // A transaction waits for all the commits that were staged before it, so their callers all get
    // a definite answer. A node that needs a migration has staged nothing, and its state refuses
    // this transaction.
    let _hands_over_anyway = shared.state.transact_async(|tx| tx.record_time()).await;
    // Admissions are answered in order, so the callers of those commits are admitted before this
    // wait ends.
    shared.request_admission().await?;
    if let Some(successor) = successor {
        shared.raft.trigger().transfer_leader(successor).await?;
    }
    Err(Ended("the node has handed over".into()))
}

/// Runs the state's timer. The timer calls the host's handlers, so it gets its own thread, where it
/// cannot delay a heartbeat.
async fn run_timer(shared: &Shared) -> Infallible {
    struct StopOnDrop(Stopper);

    impl Drop for StopOnDrop {
        fn drop(&mut self) {
            self.0.stop();
        }
    }

    loop {
        let mut timer = shared.state.timer();
        let _stop = StopOnDrop(timer.stopper());
        let mut running = spawn_blocking(move || timer.run());
        let ended = tokio::select! {
            ended = &mut running => ended,
            () = sleep(shared.timing.patience()) => {
                shared.problems.record(Subject::Timer, None);
                running.await
            }
        };
        let failure = match ended {
            Ok(result) => result.err().map(|error| error.to_string()),
            Err(panic) => Some(panic.to_string()),
        };
        shared.problems.record(Subject::Timer, failure);
        sleep(shared.timing.beat()).await;
    }
}
