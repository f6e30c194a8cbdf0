//! The order that the manual promises, checked on the finished hooks alone.

use std::collections::{BTreeMap, BTreeSet};

use orchstate::{HookKind, RelationId, UnitId};

/// What one unit has finished so far.
#[derive(Clone, Default)]
pub struct Order {
    last: Option<HookKind>,
    /// A retry may go on to a newer charm, or give up a `changed` whose relation is ending.
    pub was_retried: bool,
    started: bool,
    /// The relations between `created` and `broken`, with the units joined in each.
    open: BTreeMap<RelationId, BTreeSet<UnitId>>,
    peers: BTreeSet<RelationId>,
    broken: BTreeSet<RelationId>,
    departed: BTreeSet<(RelationId, UnitId)>,
}

impl Order {
    pub fn observe(&mut self, kind: &HookKind, is_peer: impl Fn(RelationId) -> bool) {
        let was_retried = std::mem::take(&mut self.was_retried);
        match self.last.replace(kind.clone()) {
            None => assert_eq!(*kind, HookKind::Install),
            Some(HookKind::Joined { relation, unit }) if !was_retried => {
                assert_eq!(*kind, HookKind::Changed { relation, unit });
            }
            Some(HookKind::UpgradeCharm) if !was_retried => {
                assert_eq!(*kind, HookKind::ConfigChanged)
            }
            Some(HookKind::Stop) => assert_eq!(*kind, HookKind::Remove),
            Some(HookKind::Remove) => panic!("{kind} ran after remove"),
            Some(_) => assert_ne!(*kind, HookKind::Install),
        }
        match kind {
            HookKind::Start => assert!(!std::mem::replace(&mut self.started, true)),
            HookKind::Stop | HookKind::Remove => {
                let is_wound_up =
                    |(id, joined): (&_, &BTreeSet<_>)| self.peers.contains(id) && joined.is_empty();
                assert!(self.open.iter().all(is_wound_up));
                assert_eq!(std::mem::take(&mut self.started), *kind == HookKind::Stop);
            }
            HookKind::Created { relation, .. } => {
                assert!(!self.broken.contains(relation));
                self.peers.extend(Some(*relation).filter(|id| is_peer(*id)));
                assert_eq!(self.open.insert(*relation, BTreeSet::new()), None);
            }
            HookKind::Joined { relation, unit } => {
                assert!(self.started && !self.departed.contains(&(*relation, unit.clone())));
                assert!(self.joined(*relation).insert(unit.clone()));
            }
            HookKind::Changed { relation, unit } => assert!(self.joined(*relation).contains(unit)),
            HookKind::ApplicationChanged { relation, .. } => {
                assert!(self.started && self.open.contains_key(relation));
            }
            HookKind::Departed { relation, unit, .. } => {
                assert!(self.joined(*relation).remove(unit));
                self.departed.insert((*relation, unit.clone()));
            }
            HookKind::Broken { relation, .. } => {
                assert!(!is_peer(*relation));
                assert_eq!(self.open.remove(relation), Some(BTreeSet::new()));
                self.broken.insert(*relation);
            }
            _ => {}
        }
    }

    /// Whether the unit has undone all that it did.
    pub fn is_complete(&self) -> bool {
        matches!(self.last, None | Some(HookKind::Remove))
    }

    fn joined(&mut self, relation: RelationId) -> &mut BTreeSet<UnitId> {
        self.open.get_mut(&relation).expect("no created came first")
    }
}
