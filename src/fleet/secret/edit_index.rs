//! Finding the edits of a running hook that a call of a secret tool depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::edit::MAX_EDITS;
use super::revisions::MAX_SECRETS;
use super::{SecretEdit, SecretId, SecretOwner};
use crate::fleet::UnitId;
use crate::store::View;

/// An index of the secret edits that a hook has made so far, so that a call of a tool need not
/// read them all.
#[derive(Clone, Default)]
pub(in crate::fleet) struct EditIndex {
    /// The positions of each secret's edits in the hook's list.
    by_secret: BTreeMap<SecretId, Vec<usize>>,
    /// The secrets to which some edit gives each label.
    by_label: BTreeMap<String, BTreeSet<SecretId>>,
    additions: usize,
}

impl EditIndex {
    pub(in crate::fleet) fn insert(&mut self, position: usize, edit: &SecretEdit) {
        let (secret, label) = edit.subject();
        self.by_secret.entry(secret).or_default().push(position);
        if let Some(label) = label {
            self.by_label
                .entry(label.into())
                .or_default()
                .insert(secret);
        }
        self.additions += usize::from(matches!(edit, SecretEdit::Add { .. }));
    }

    /// Whether `edits`, followed by `next`, may exceed a limit. Only a rehearsal of every edit can
    /// then tell whether they do.
    pub(in crate::fleet) fn may_exceed_limit(
        &self,
        view: &View,
        unit: &UnitId,
        edits: &[SecretEdit],
        next: Option<&SecretEdit>,
    ) -> bool {
        let additions = self.additions + usize::from(matches!(next, Some(SecretEdit::Add { .. })));
        let may_have_too_many = |owner| {
            let room = MAX_SECRETS.checked_sub(additions);
            room.is_none_or(|room| view.secrets_of(&owner).nth(room).is_some())
        };
        edits.len() + usize::from(next.is_some()) > MAX_EDITS
            || (additions > 0
                && SecretOwner::readable_by(unit)
                    .into_iter()
                    .any(may_have_too_many))
    }

    /// The edits that can affect a secret or a label, in their order. Apart from the limits, an
    /// edit affects another secret only through a label that both use.
    pub(in crate::fleet) fn edits_affecting<'e>(
        &self,
        view: &View,
        unit: &UnitId,
        edits: &'e [SecretEdit],
        (secret, label): (Option<SecretId>, Option<&'e str>),
    ) -> Vec<SecretEdit> {
        let owner = SecretOwner::Unit(unit.clone());
        let (mut secrets, mut labels) = (Vec::from_iter(secret), Vec::from_iter(label));
        let (mut seen_secrets, mut seen_labels) = (BTreeSet::new(), BTreeSet::new());
        let mut positions = BTreeSet::new();
        loop {
            for label in labels.drain(..).filter(|label| seen_labels.insert(*label)) {
                secrets.extend(view.all_labelled_by(&owner, label).into_iter().flatten());
                secrets.extend(self.by_label.get(label).into_iter().flatten());
            }
            let Some(secret) = secrets.pop() else { break };
            if seen_secrets.insert(secret) {
                for &position in self.by_secret.get(&secret).into_iter().flatten() {
                    positions.insert(position);
                    labels.extend(edits[position].subject().1);
                }
            }
        }
        Vec::from_iter(
            positions
                .into_iter()
                .map(|position| edits[position].clone()),
        )
    }
}

impl fmt::Debug for EditIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("EditIndex(..)")
    }
}
