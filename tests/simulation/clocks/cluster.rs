//! One durable host, or three replicas, each with a clock of its own.

use std::time::Duration;

use orchstate::testing::ManualClock;
use orchstate::work::Deadline;
use orchstate::{
    ApplicationSpec, Error, MachineSpec, Nonce, Outbox, Queue, ResourceSpec, Revision,
};
use orchstate::{StackSpec, State, StateBuilder, Template, Transaction};

use super::Outage;

pub const LEASE: Duration = Duration::from_secs(45);
pub const JOBS: Queue<u8> = Queue::new("jobs").lease(LEASE);
pub const EVICTED: Queue<u8> = Queue::new("evicted");
pub const SILENT: Deadline<u8> = Deadline::new("silent");

pub struct Cluster {
    hosts: Vec<(State, Outbox)>,
    clocks: Vec<ManualClock>,
    leader: usize,
    /// A clock that is always right, for the tool that restores a single host's backup.
    truth: ManualClock,
    boots: u64,
    /// The highest revision that any history has had.
    highest: Revision,
}

impl Cluster {
    pub fn new(hosts: usize) -> Self {
        let clock = |skew: u64| {
            let clock = ManualClock::new();
            clock.step_forward(Duration::from_secs(1_700_000_000 + skew));
            clock
        };
        let mut cluster = Self {
            hosts: Vec::new(),
            clocks: [0, 45, 90_000].into_iter().take(hosts).map(clock).collect(),
            leader: 0,
            truth: clock(0),
            boots: 0,
            highest: Revision::default(),
        };
        cluster.boot(&image_of(&State::new()));
        cluster.commit(populate).unwrap();
        cluster
    }

    pub fn leader(&self) -> &State {
        &self.hosts[self.leader].0
    }

    pub fn commit<T>(
        &mut self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let ticket = self.leader().stage(work)?;
        self.confirm();
        ticket.wait()
    }

    pub fn confirm(&mut self) {
        let replicas = if self.is_replicated() {
            0..self.hosts.len()
        } else {
            0..0
        };
        while let Some(batch) = self.hosts[self.leader].1.try_recv().unwrap() {
            for changes in &batch {
                assert!(changes.revision() > self.highest, "a revision repeats");
                self.highest = changes.revision();
                for (replica, _) in &self.hosts[replicas.clone()] {
                    replica.apply(changes).unwrap();
                }
            }
            batch.confirm();
        }
    }

    pub fn pass(&self, time: Duration) {
        (self.clocks.iter().chain([&self.truth])).for_each(|clock| clock.advance(time));
    }

    pub fn step_clock(&self, host: u8, seconds: i64) {
        let clock = &self.clocks[usize::from(host) % self.clocks.len()];
        match Duration::from_secs(seconds.unsigned_abs()) {
            step if seconds < 0 => clock.step_back(step),
            step => clock.step_forward(step),
        }
    }

    pub fn go_down(&mut self, outage: Outage) {
        let image = self.image();
        self.pass(Duration::from_secs(outage.seconds));
        if outage.restarts || !self.is_replicated() {
            self.boot(&image);
        }
        self.leader = usize::from(outage.next_leader) % self.hosts.len();
        if self.is_replicated() {
            self.leader().take_over().unwrap();
        }
    }

    pub fn go_back(&mut self, backup: &[u8]) {
        self.pass(Duration::from_secs(1));
        if !self.is_replicated() {
            let tool = self.builder(&self.truth.clone()).build().unwrap();
            tool.restore_backup(backup).unwrap();
            return self.boot(&image_of(&tool));
        }
        self.leader().restore_backup(backup).unwrap();
        let image = self.image();
        for (replica, _) in &self.hosts {
            replica.restore(&*image).unwrap();
        }
        self.leader().take_over().unwrap();
    }

    pub fn image(&self) -> Vec<u8> {
        image_of(self.leader())
    }

    fn is_replicated(&self) -> bool {
        self.clocks.len() > 1
    }

    fn boot(&mut self, image: &[u8]) {
        self.hosts.clear();
        for clock in self.clocks.clone() {
            let builder = self.builder(&clock);
            let builder = if self.is_replicated() {
                builder.replica()
            } else {
                builder
            };
            let (state, outbox) = builder.build_with_outbox().unwrap();
            assert_eq!(
                state.recover(image, std::io::empty()).unwrap().torn_bytes,
                0
            );
            self.hosts.push((state, outbox));
        }
    }

    fn builder(&mut self, clock: &ManualClock) -> StateBuilder {
        self.boots += 1;
        (clock.builder().seed(self.boots).queue(JOBS).queue(EVICTED))
            .on_deadline(SILENT, |tx, node| tx.enqueue(EVICTED, node))
    }
}

fn image_of(state: &State) -> Vec<u8> {
    let mut image = Vec::new();
    state.snapshot().write_image(&mut image).unwrap();
    image
}

fn populate(tx: &mut Transaction<'_>) -> Result<(), Error> {
    let (db, mut template) = (
        tx.add_application(ApplicationSpec::new("db"))?,
        Template::new(),
    );
    for number in 0..4 {
        let (unit, machine) = (
            tx.add_unit(&db)?,
            tx.add_machine(MachineSpec::new("ubuntu"))?,
        );
        tx.assign_unit(&unit, &machine)?;
        tx.set_provisioned(&machine, format!("i-{machine}"), &Nonce::random())?;
        tx.enqueue(JOBS, number)?;
        template = template.resource(format!("web{number}"), ResourceSpec::new("Server"));
    }
    tx.create_stack("shop", StackSpec::new(template)).map(drop)
}
