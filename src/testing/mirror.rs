//! A client that folds a watcher's events into a copy, and compares that with the state.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};

use super::Finding;
use super::FindingKind::Diverged;
use crate::watch::AnyRow;
use crate::{Error, Event, Position, Record, Revision, Row, State, View, WatchError, Watcher};

/// Keeps a copy of a watcher's rows, as a client would. The mirror checks that each change follows
/// from the copy, and that the copy equals the snapshot that a new watcher starts with.
///
/// ```
/// use orchstate::testing::Mirror;
/// use orchstate::State;
///
/// let state = State::builder().log_capacity(1).build()?;
/// let mut mirror = Mirror::new(&state, |state| Ok(state.watch_all().net_on_lag()))?;
/// // Make commits, and then:
/// mirror.check(&state)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Mirror {
    open: Box<Open>,
    watcher: Watcher,
    /// The revisions at which each row was created and modified. They identify one version of the
    /// row.
    held: Rows,
    follows_changes_within_rows: bool,
    expectations: Vec<Box<dyn TableCheck>>,
    position: Option<Position>,
}

type Open = dyn Fn(&State) -> Result<Watcher, Error>;
type Rows = BTreeMap<(&'static str, String), (Revision, Revision)>;

impl Mirror {
    /// Starts to follow the watcher that `open` returns. Each check calls `open` again.
    ///
    /// # Errors
    ///
    /// The error that `open` returns.
    pub fn new(
        state: &State,
        open: impl Fn(&State) -> Result<Watcher, Error> + 'static,
    ) -> Result<Self, Error> {
        Ok(Self {
            watcher: open(state)?,
            open: Box::new(open),
            held: Rows::new(),
            follows_changes_within_rows: true,
            expectations: Vec::new(),
            position: None,
        })
    }

    /// Compares only which rows there are, for a watcher that is not told of every change to them,
    /// such as one of an [index](State::watch_index).
    pub fn keys_only(mut self) -> Self {
        self.follows_changes_within_rows = false;
        self
    }

    /// Also checks the copy against a scan of one table. `expected` returns the part of a row that
    /// the watcher should keep up to date, or `None` if the watcher should not select the row. Call
    /// this before the first read.
    pub fn expect<R: Record, V: Debug + PartialEq + 'static>(
        mut self,
        expected: impl Fn(&Row<R>) -> Option<V> + 'static,
    ) -> Self {
        let (held, expected) = (BTreeMap::new(), Box::new(expected));
        self.expectations
            .push(Box::new(Expectation { held, expected }));
        self
    }

    /// Applies the events that are ready, and returns them. A watcher that has ended has no events.
    ///
    /// # Errors
    ///
    /// [`Diverged`] if the first event is not a snapshot, or if a change is repeated or does not
    /// follow from the copy.
    pub fn read(&mut self) -> Result<Vec<Event>, Finding> {
        let events = Vec::from_iter(std::iter::from_fn(|| self.watcher.try_recv().ok()?));
        events.iter().try_for_each(|event| self.apply(event))?;
        Ok(events)
    }

    /// [Reads](Self::read), and then compares the copy with the state. Nothing may write meanwhile.
    ///
    /// # Errors
    ///
    /// [`Diverged`], with a row that differs.
    pub fn check(&mut self, state: &State) -> Result<Vec<Event>, Finding> {
        let (events, mut fresh) = (self.read()?, Rows::new());
        let first = (self.open)(state)
            .and_then(|mut watcher| Ok(watcher.try_recv()?.ok_or(WatchError::Closed)?));
        let first = first
            .map_err(|error| Diverged.found(format!("a new watcher gives no snapshot: {error}")))?;
        for change in first.iter() {
            fresh.extend(
                (self.version(change.new))
                    .map(|version| ((change.table, format!("{:?}", change.key)), version)),
            );
        }
        compare(&self.held, &fresh)?;
        let view = state.snapshot();
        (self.expectations.iter()).try_for_each(|table| table.check(&view))?;
        Ok(events)
    }

    /// Resumes on another state, after the last event that was read, as a client does after a
    /// crash.
    ///
    /// # Errors
    ///
    /// The error that `open` returns.
    pub fn reconnect(&mut self, state: &State) -> Result<(), Error> {
        self.watcher = self
            .position
            .into_iter()
            .fold((self.open)(state)?, Watcher::resume);
        Ok(())
    }

    fn apply(&mut self, event: &Event) -> Result<(), Finding> {
        let last = self
            .position
            .replace(event.position())
            .map(|position| position.revision());
        Diverged.unless(last.is_some() || event.is_snapshot(), || {
            "its first event is no snapshot".into()
        })?;
        if event.is_snapshot() {
            self.held.clear();
        }
        for change in event.iter() {
            let is_newer = last < Some(change.revision) && change.revision <= event.revision();
            let key = (change.table, format!("{:?}", change.key));
            let held = match self.version(change.new) {
                Some(new) => self.held.insert(key, new),
                None => self.held.remove(&key),
            };
            let follows = held == self.version(change.old) && (is_newer || event.is_snapshot());
            Diverged.unless(follows, || {
                format!("{change:?} does not follow {held:?} at {last:?}")
            })?;
        }
        self.expectations
            .iter_mut()
            .for_each(|table| table.apply(event));
        Ok(())
    }

    fn version(&self, row: Option<AnyRow<'_>>) -> Option<(Revision, Revision)> {
        row.map(|row| match self.follows_changes_within_rows {
            true => (row.created_revision(), row.modified_revision()),
            false => Default::default(),
        })
    }
}

impl Debug for Mirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mirror")
            .field("rows", &self.held.len())
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}

fn compare<K: Ord + Debug, V: PartialEq + Debug>(
    held: &BTreeMap<K, V>,
    expected: &BTreeMap<K, V>,
) -> Result<(), Finding> {
    held.keys().chain(expected.keys()).try_for_each(|key| {
        let (held, expected) = (held.get(key), expected.get(key));
        Diverged.unless(held == expected, || {
            format!("for {key:?} it holds {held:?}, and the state {expected:?}")
        })
    })
}

trait TableCheck {
    fn apply(&mut self, event: &Event);
    fn check(&self, view: &View) -> Result<(), Finding>;
}

struct Expectation<R: Record, V> {
    /// The value is `None` for a row that the watcher should not have sent.
    held: BTreeMap<R::Key, Option<V>>,
    expected: Expected<R, V>,
}

type Expected<R, V> = Box<dyn Fn(&Row<R>) -> Option<V>>;

impl<R: Record, V: Debug + PartialEq> TableCheck for Expectation<R, V> {
    fn apply(&mut self, event: &Event) {
        if event.is_snapshot() {
            self.held.clear();
        }
        for change in event.rows::<R>() {
            match change.new {
                Some(row) => self.held.insert(change.key.clone(), (self.expected)(row)),
                None => self.held.remove(change.key),
            };
        }
    }

    fn check(&self, view: &View) -> Result<(), Finding> {
        let selected =
            (view.rows::<R>()).filter_map(|row| Some((row.key(), Some((self.expected)(row)?))));
        compare(&self.held, &selected.collect())
    }
}
