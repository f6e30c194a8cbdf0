//! Notices: the reasons for a hook that no other row shows, such as a secret that is due to rotate.
//!
//! A notice is a flag, so posting it several times causes one hook. Posting it again while that
//! hook runs causes another hook.

use serde::{Deserialize, Serialize};

use super::{Hook, HookKind};
use crate::Error;
use crate::fleet::cascade::Cascade;
use crate::fleet::{ApplicationName, Lease, SecretId, Task, TaskId, UnitId};
use crate::rows::{erase_owned, owned_by, tables};
use crate::store::{Index, Record, Row, View};

/// The unit that must run a notice's hook.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum Audience {
    Unit(UnitId),
    /// The unit that holds the application's lease when the hook is claimed.
    Leader(ApplicationName),
}

/// What a notice is about. The variants are in the order in which a unit runs their hooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::fleet) enum Subject {
    LeaderSettings,
    SecretExpired(SecretId, u64),
    SecretRotate(SecretId),
    SecretChanged(SecretId),
    SecretRemove(SecretId, u64),
    Task(TaskId),
    UpdateStatus,
}

impl Subject {
    pub(in crate::fleet) fn of(kind: &HookKind) -> Option<Self> {
        Some(match *kind {
            HookKind::LeaderSettingsChanged => Self::LeaderSettings,
            HookKind::SecretExpired { secret, revision } => Self::SecretExpired(secret, revision),
            HookKind::SecretRotate { secret } => Self::SecretRotate(secret),
            HookKind::SecretChanged { secret } => Self::SecretChanged(secret),
            HookKind::SecretRemove { secret, revision } => Self::SecretRemove(secret, revision),
            HookKind::Task { task, .. } => Self::Task(task),
            HookKind::UpdateStatus => Self::UpdateStatus,
            _ => return None,
        })
    }

    pub(super) fn hook(self, view: &View) -> Option<HookKind> {
        Some(match self {
            Self::LeaderSettings => HookKind::LeaderSettingsChanged,
            Self::SecretExpired(secret, revision) => HookKind::SecretExpired { secret, revision },
            Self::SecretRotate(secret) => HookKind::SecretRotate { secret },
            Self::SecretChanged(secret) => HookKind::SecretChanged { secret },
            Self::SecretRemove(secret, revision) => HookKind::SecretRemove { secret, revision },
            Self::Task(task) => view.peek::<Task>(&task)?.kind(),
            Self::UpdateStatus => HookKind::UpdateStatus,
        })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct Notice {
    pub(in crate::fleet) audience: Audience,
    pub(in crate::fleet) subject: Subject,
    /// The number of the first posting that no hook has handled yet.
    first: u64,
    /// The number of the last posting.
    last: u64,
}

tables! {
    Notice in "orchstate.notices" by (Audience, Subject) = |notice| (notice.audience.clone(), notice.subject), BY_AGE;
}

impl Notice {
    const COUNTER: &str = "orchstate.notices";

    /// This index leaves out `update-status`, which waits for everything else.
    const BY_AGE: Index<Self, (Audience, u64)> = Index::optional("age", |notice| {
        (notice.subject != Subject::UpdateStatus).then(|| (notice.audience.clone(), notice.first))
    });

    /// The audiences that a unit is in.
    fn audiences(view: &View, unit: &UnitId) -> impl Iterator<Item = Audience> + use<> {
        let has_any = view.count::<Self>() > 0;
        let leads = has_any && view.lease_held_by(unit).is_some();
        let own = has_any.then(|| Audience::Unit(unit.clone()));
        own.into_iter()
            .chain(leads.then(|| Audience::Leader(unit.application().clone())))
    }

    /// The least subject among a unit's notices.
    pub(super) fn first(view: &View, unit: &UnitId) -> Option<Subject> {
        let first = |audience| Some(owned_by::<Self, _, _>(view, &audience).next()?.subject);
        Self::audiences(view, unit).filter_map(first).min()
    }

    pub(super) fn oldest(view: &View, unit: &UnitId) -> Option<Subject> {
        let oldest = |audience: Audience| {
            let all = (audience.clone(), 0)..=(audience, u64::MAX);
            view.lookup_range(Self::BY_AGE, all).next()
        };
        let oldest = Self::audiences(view, unit)
            .filter_map(oldest)
            .min_by_key(|notice| notice.first);
        oldest.map(|notice| notice.subject)
    }

    /// A unit's pending tasks, in the order in which they were queued.
    pub(in crate::fleet) fn tasks<'v>(
        view: &'v View,
        unit: &UnitId,
    ) -> impl Iterator<Item = TaskId> + use<'v> {
        let at = |subject| (Audience::Unit(unit.clone()), subject);
        let range = at(Subject::Task(TaskId::LEAST))..at(Subject::UpdateStatus);
        view.key_entries::<Self>(&range)
            .filter_map(|(_, notice)| match notice.subject {
                Subject::Task(task) => Some(task),
                _ => None,
            })
    }

    /// The notice that causes a unit to run this hook.
    fn causing<'v>(view: &'v View, unit: &UnitId, kind: &HookKind) -> Option<&'v Row<Self>> {
        let subject = Subject::of(kind)?;
        Self::audiences(view, unit).find_map(|audience| view.peek(&(audience, subject)))
    }

    /// The number of the last posting that a hook covers if it is claimed now.
    pub(super) fn latest_for(view: &View, unit: &UnitId, kind: &HookKind) -> Option<u64> {
        Self::causing(view, unit, kind).map(|notice| notice.last)
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn post_notice(
        &mut self,
        audience: Audience,
        subject: Subject,
    ) -> Result<(), Error> {
        let last = self.issue(Notice::COUNTER)?;
        let earlier = self.peek::<Notice>(&(audience.clone(), subject));
        let first = earlier.map_or(last, |earlier| earlier.first);
        self.touch_audience(&audience);
        self.write(Notice {
            audience,
            subject,
            first,
            last,
        })
    }

    pub(in crate::fleet) fn withdraw_notice(
        &mut self,
        audience: Audience,
        subject: Subject,
    ) -> Result<(), Error> {
        if let Some(notice) = self.erase::<Notice>(&(audience, subject))? {
            self.touch_audience(&notice.audience);
        }
        Ok(())
    }

    /// Drops the notices of a unit or an application that is being removed.
    pub(in crate::fleet) fn erase_notices(&mut self, audience: &Audience) -> Result<(), Error> {
        erase_owned::<Notice, _, _>(self, audience)
    }

    /// Clears the notice that a hook has handled. A notice for the leader stays for the next leader
    /// if the unit has lost its lease meanwhile.
    pub(super) fn finish_notice(&mut self, hook: &Hook) -> Result<(), Error> {
        if let HookKind::SecretRemove { secret, revision } = hook.kind {
            return self.finish_secret_remove(hook.unit(), secret, revision);
        }
        let Some(notice) = Notice::causing(self, hook.unit(), &hook.kind).cloned() else {
            return Ok(());
        };
        if matches!(notice.audience, Audience::Leader(_)) && !self.leads(hook.unit()) {
            return Ok(());
        }
        if notice.last != hook.delivers {
            return self.modify(&notice.key(), |notice: &mut Notice| {
                notice.first = notice.last
            });
        }
        self.erase::<Notice>(&notice.key())?;
        match notice.subject {
            Subject::SecretExpired(secret, revision) => self.repeat_expiry(secret, revision),
            Subject::SecretRotate(secret) => self.repeat_rotation(secret),

            Subject::UpdateStatus => self.schedule_update_status(hook.unit()),
            _ => Ok(()),
        }
    }

    fn touch_audience(&mut self, audience: &Audience) {
        let unit = match audience {
            Audience::Unit(unit) => Some(unit),
            Audience::Leader(name) => self.peek::<Lease>(name).map(|lease| lease.holder()),
        };
        unit.cloned().into_iter().for_each(|unit| self.touch(&unit));
    }
}
