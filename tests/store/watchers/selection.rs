//! Each kind of watcher, and what the naive model says that it should show.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::{Change, Event, Record, State, Watcher};
use proptest::prelude::*;

use crate::model::{Model, Stored};
use crate::tables::{Item, Note, Password};

#[derive(Clone, Copy, Debug)]
pub enum Selection {
    All,
    Items,
    Notes,
    Passwords,
    Key(u16),
    Group(u8),
    Tag(u8),
    Names,
    /// A group, a tag, some items and a note, together.
    Tenant(u8),
    /// Two groups together.
    Groups(u8),
    /// A group, and all the notes.
    GroupAndNotes(u8),
}

/// A row of any table, with its record as text.
pub type Shown = Stored<String>;
pub type Rows = BTreeMap<(&'static str, u16), Shown>;

#[derive(Clone, Debug, PartialEq)]
pub struct Delta {
    pub revision: u64,
    pub key: (&'static str, u16),
    pub old: Option<Shown>,
    pub new: Option<Shown>,
}

pub fn selection() -> impl Strategy<Value = Selection> {
    prop_oneof![
        3 => Just(Selection::All),
        3 => Just(Selection::Items),
        1 => Just(Selection::Notes),
        1 => Just(Selection::Passwords),
        3 => (0..3u16).prop_map(Selection::Key),
        2 => (0..3u8).prop_map(Selection::Group),
        2 => (0..3u8).prop_map(Selection::Tag),
        2 => Just(Selection::Names),
        2 => (0..3u8).prop_map(Selection::Tenant),
        2 => (0..2u8).prop_map(Selection::Groups),
        1 => (0..3u8).prop_map(Selection::GroupAndNotes),
    ]
}

/// The items that a tenant follows by key. The last lies beyond all the rows that the tests write.
fn tenant_keys(tenant: u8) -> [u16; 3] {
    [tenant.into(), u16::from(tenant) + 7, u16::MAX]
}

impl Selection {
    pub fn watch(self, state: &State) -> Watcher {
        let together =
            |parts: &[Self]| state.watch_together(parts.iter().map(|part| part.watch(state)));
        match self {
            Self::All => Ok(state.watch_all()),
            Self::Items => state.watch_table::<Item>(),
            Self::Notes => state.watch_tables([Note::TABLE]),
            Self::Passwords => state.watch_table::<Password>(),
            Self::Key(id) => state.watch_key::<Item>(&id),
            Self::Group(group) => state.watch_value(Item::BY_GROUP, &group),
            Self::Tag(tag) => state.watch_value(Item::BY_TAG, &tag),
            Self::Names => state.watch_index(Item::BY_NAME),
            Self::Tenant(n) => {
                let [a, b, c] = tenant_keys(n).map(Self::Key);
                let items = together(&[Self::Group(n), Self::Tag(n), a, b, c]);
                state
                    .watch_together([items, state.watch_key::<Note>(&n.into())].map(Result::unwrap))
            }
            Self::Groups(n) => together(&[Self::Group(n), Self::Group(n + 1)]),
            Self::GroupAndNotes(n) => together(&[Self::Group(n), Self::Notes]),
        }
        .unwrap()
    }

    /// The whole tables that it selects from.
    pub fn tables(self) -> &'static [Self] {
        match self {
            Self::All | Self::Tenant(_) | Self::GroupAndNotes(_) => &[Self::Items, Self::Notes],
            Self::Notes => &[Self::Notes],
            Self::Passwords => &[Self::Passwords],
            _ => &[Self::Items],
        }
    }

    pub fn rows(self, model: &Model) -> Rows {
        let items = model.items.values().filter(|row| match self {
            Self::All | Self::Items => true,
            Self::Notes | Self::Passwords => false,
            Self::Key(id) => row.record.id == id,
            Self::Group(group) | Self::GroupAndNotes(group) => row.record.group == group,
            Self::Groups(n) => (n..=n + 1).contains(&row.record.group),
            Self::Tenant(n) => {
                row.record.group == n
                    || row.record.tags.contains(&n)
                    || tenant_keys(n).contains(&row.record.id)
            }
            Self::Tag(tag) => row.record.tags.contains(&tag),
            Self::Names => row.record.name.is_some(),
        });
        let notes = model.notes.values().filter(|row| match self {
            Self::Tenant(n) => row.record.id == u16::from(n),
            _ => matches!(self, Self::All | Self::Notes | Self::GroupAndNotes(_)),
        });
        let passwords = (model.passwords.values()).filter(|_| matches!(self, Self::Passwords));
        (items
            .map(entry)
            .chain(notes.map(entry))
            .chain(passwords.map(entry)))
        .collect()
    }

    /// What it shows of the commit from `before` to `after`.
    pub fn deltas(self, before: &Model, after: &Model) -> Vec<Delta> {
        let (old, new) = (self.rows(before), self.rows(after));
        let name = |model: &Model, id| {
            model
                .items
                .get(&id)
                .map(|row| (row.created, row.record.name))
        };
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).copied().collect();
        (keys.into_iter())
            .filter(|key| old.get(key) != new.get(key))
            .filter(|(_, id)| !matches!(self, Self::Names) || name(before, *id) != name(after, *id))
            .map(|key| Delta {
                revision: after.revision,
                key,
                old: old.get(&key).cloned(),
                new: new.get(&key).cloned(),
            })
            .collect()
    }

    /// Checks a mirror that [`fold`] has kept.
    #[track_caller]
    pub fn assert_mirrors(self, mirror: &Rows, expected: &Rows) {
        match self {
            // It is not told of changes that leave the name as it is.
            Self::Names => assert!(mirror.keys().eq(expected.keys())),
            _ => assert_eq!(mirror, expected),
        }
    }
}

fn entry<R: Record<Key = u16>>(row: &Stored<R>) -> ((&'static str, u16), Shown) {
    let shown = Stored {
        created: row.created,
        modified: row.modified,
        record: format!("{:?}", row.record),
    };
    ((R::TABLE, row.record.key()), shown)
}

pub fn delta<R: Record<Key = u16> + Clone>(change: Change<'_, R>) -> Delta {
    let shown = |row| entry(&Stored::<R>::from(row)).1;
    Delta {
        revision: change.revision.get(),
        key: (R::TABLE, *change.key),
        old: change.old.map(shown),
        new: change.new.map(shown),
    }
}

/// An event's changes, checking on the way that every means of listing them agrees.
pub fn deltas(event: &Event) -> Vec<Delta> {
    fn check_typed<R: Record<Key = u16> + Clone>(event: &Event, all: &[Delta]) {
        let expected: Vec<_> = all
            .iter()
            .filter(|delta| delta.key.0 == R::TABLE)
            .cloned()
            .collect();
        for stepped in [0, 1, usize::MAX] {
            // Some one at a time, and the rest by `fold`.
            let mut rows = event.rows::<R>();
            let mut listed: Vec<_> = std::iter::from_fn(|| rows.next())
                .take(stepped)
                .map(delta)
                .collect();
            rows.for_each(|change| listed.push(delta(change)));
            assert_eq!(listed, expected);
        }
    }
    #[cfg(feature = "json")]
    {
        let mut written = Vec::new();
        event.write_json(&mut written).unwrap();
        assert_eq!(written, serde_json::to_vec(event).unwrap());
    }
    let all: Vec<_> = event.iter().map(typed).collect();
    check_typed::<Item>(event, &all);
    check_typed::<Note>(event, &all);
    check_typed::<Password>(event, &all);
    all
}

pub fn typed(change: orchstate::AnyChange<'_>) -> Delta {
    (change.typed::<Item>().map(delta))
        .or_else(|| change.typed::<Note>().map(delta))
        .or_else(|| change.typed::<Password>().map(delta))
        .unwrap()
}

pub fn fold(mirror: &mut Rows, event: &Event) {
    if event.is_snapshot() {
        mirror.clear();
    }
    apply(mirror, event.iter().map(typed));
}

pub fn apply(mirror: &mut Rows, deltas: impl Iterator<Item = Delta>) {
    for Delta { key, new, .. } in deltas {
        match new {
            Some(row) => mirror.insert(key, row),
            None => mirror.remove(&key),
        };
    }
}
