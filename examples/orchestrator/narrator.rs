//! Prints the events of a watcher that watches the whole state.

use orchstate::{AnyChange, Error, Event, Machine, Record, Resource, Stack, State, Watcher};

pub struct Narrator(Watcher);

impl Narrator {
    pub fn new(state: &State) -> Self {
        Self(state.watch_all())
    }

    /// Prints each change since the last call, with its revision.
    pub fn catch_up(&mut self) -> Result<(), Error> {
        while let Some(event) = self.0.try_recv()? {
            // The first event is a snapshot. A watcher that has fallen far behind also gets a
            // snapshot.
            if let Event::Snapshot(snapshot) = &event {
                let (revision, rows) = (snapshot.revision(), snapshot.iter().count());
                println!("{:>5}  snapshot of {rows} rows", revision.get());
                continue;
            }
            for change in event.iter() {
                tell(&change, |stack: &Stack| {
                    (format!("stack {}", stack.name()), stack.state().to_string())
                });
                tell(&change, |resource: &Resource| {
                    let name = format!("resource {}", resource.path().escape_debug());
                    (name, resource.state().to_string())
                });
                tell(&change, |machine: &Machine| {
                    let instance = machine.instance().map_or("no instance", |id| id.as_ref());
                    let (life, status) = (machine.life(), machine.status().value());
                    let state = format!("{life}, {status}, {instance}");
                    (format!("machine {}", machine.id()), state)
                });
            }
        }
        Ok(())
    }
}

/// Prints a change if it is to a row of `R`. `describe` returns the row's name and state.
fn tell<R: Record>(change: &AnyChange<'_>, describe: impl Fn(&R) -> (String, String)) {
    let (name, state) = match change.typed::<R>().map(|change| (change.old, change.new)) {
        Some((_, Some(new))) => describe(new),
        Some((Some(old), None)) => (describe(old).0, "removed".into()),
        _ => return,
    };
    println!("{:>5}  {name:<24} {state}", change.revision.get());
}
