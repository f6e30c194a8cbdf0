//! What has to hold of leases and claims, by the time that has gone by under a leader.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orchstate::work::{Claim, ClaimId, Standing};
use orchstate::{ActionId, Hook, Lease, Transaction};

use super::BEATING_NODES;
use super::cluster::{Cluster, EVICTED, JOBS, LEASE, SILENT};

/// The manual's two minutes between records of the time, and one turn of this simulation's timer.
const LOST_IN_A_CRASH: Duration = Duration::from_secs(120 + 5);

/// What a worker has received.
pub enum Held {
    Key(Claim<u8>),
    Hook(Hook),
    Action(ActionId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timed {
    Term(u64),
    Claim(ClaimId),
    Node(u8),
}

#[derive(Default)]
pub struct Judge {
    /// The true time so far, without the outages. It is never more than all that has gone by.
    pub lived: Duration,
    pub held: Vec<Held>,
    /// The earliest and the latest that each may end.
    running: BTreeMap<Timed, [Duration; 2]>,
    last_term: Option<u64>,
    last_claim: Option<ClaimId>,
}

impl Judge {
    pub fn start(&mut self, timed: Timed, length: Duration) {
        self.running.insert(timed, [self.lived + length; 2]);
    }

    pub fn note_leader(&mut self, lease: &Lease, length: Duration) {
        let term = Timed::Term(lease.term());
        let is_renewal = self.running.contains_key(&term);
        assert!(
            is_renewal || Some(lease.term()) > self.last_term,
            "a term repeats"
        );
        self.last_term = Some(lease.term());
        self.start(term, length);
    }

    pub fn note_claim(&mut self, held: Held) {
        if let Held::Key(claim) = &held {
            assert!(
                self.last_claim.replace(*claim.id()) < Some(*claim.id()),
                "a claim's id repeats"
            );
            self.start(Timed::Claim(*claim.id()), LEASE);
        }
        self.held.push(held);
    }

    pub fn note_finish(&mut self, at: usize) -> Held {
        let held = self.held.remove(at);
        if let Held::Key(claim) = &held {
            self.running.remove(&Timed::Claim(*claim.id()));
        }
        held
    }

    pub fn note_outage(&mut self, is_planned: bool) {
        for [_, latest] in self.running.values_mut().filter(|_| !is_planned) {
            *latest += LOST_IN_A_CRASH;
        }
    }

    /// It gives the keys and hooks whose workers now have to be refused. An action keeps its id.
    pub fn note_going_back(&mut self) -> Vec<Held> {
        self.running.clear();
        let lost = self.held.drain(..);
        lost.filter(|held| !matches!(held, Held::Action(_)))
            .collect()
    }

    pub fn check(&mut self, cluster: &mut Cluster) {
        let check = |tx: &mut Transaction<'_>| {
            self.check_in(tx);
            Ok(())
        };
        cluster.commit(check).unwrap();
    }

    fn check_in(&mut self, tx: &Transaction<'_>) {
        let claims = BTreeSet::from_iter(tx.claims(JOBS).unwrap().iter().map(|claim| *claim.id()));
        let term = tx.lease(&"db".parse().unwrap()).map(|lease| lease.term());
        self.running.retain(|timed, [earliest, latest]| {
            let holds = match timed {
                Timed::Term(own) => term == Some(*own),
                Timed::Claim(id) => claims.contains(id),
                Timed::Node(node) => tx.deadline(SILENT, node).unwrap().is_some(),
            };
            assert!(holds || self.lived >= *earliest, "{timed:?} ends early");
            assert!(!holds || self.lived < *latest, "{timed:?} lasts too long");
            holds
        });
        assert!(
            term.is_none_or(|term| self.running.contains_key(&Timed::Term(term))),
            "nobody was granted this lease"
        );
        (self.held)
            .retain(|held| !matches!(held, Held::Key(claim) if !claims.contains(claim.id())));
        let in_flight =
            claims.len() + tx.hooks_in_flight().count() + tx.actions_in_flight().count();
        assert_eq!(
            in_flight,
            self.held.len(),
            "work is claimed that no worker has"
        );
        let mut evicted = tx.queue_keys(EVICTED, Standing::Waiting).unwrap();
        assert!(
            evicted.all(|node| node.key >= BEATING_NODES),
            "a node is evicted that sends heartbeats"
        );
    }
}
