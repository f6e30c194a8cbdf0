//! Checks what a rolling update promises: small batches, a pause between them, and broken members
//! first.

use std::time::Duration;

use super::model::{Claim, ExpectedGroup, Ledger, is_within};
use super::state::TrackedStack;
use crate::testing::Finding;
use crate::testing::FindingKind::Disrupted;
use crate::testing::design::{Rolling, path_in};
use crate::{Action, ActionKind};

impl TrackedStack {
    /// Judges an update by the rolling policy of each group that it is in.
    pub(super) fn check_batches(&self, action: &Action, ledger: &Ledger) -> Result<(), Finding> {
        for group in &self.evaluation.groups {
            let roster = self.rosters.of(group).filter(|roster| roster.was_reached());
            let mut members = group.members.keys().map(|name| path_in(&group.path, name));
            let member = members.find(|member| is_within(action.path(), member));
            let (Some(rolling), Some(roster), Some(member)) = (group.rolling, roster, member)
            else {
                continue;
            };
            let claims = Vec::from_iter(ledger.claims.values().filter(|claim| {
                claim.stack == *action.stack() && claim.traversal == self.traversal
            }));
            self.check_batch(action, group, rolling, &member, &claims)?;
            if roster.is_exact() {
                self.check_repaired_first(group, &member, &claims)?;
            }
        }
        Ok(())
    }

    fn check_batch(
        &self,
        action: &Action,
        group: &ExpectedGroup,
        rolling: Rolling,
        member: &str,
        claims: &[&Claim],
    ) -> Result<(), Finding> {
        let listed =
            (self.listing.records.iter()).filter(|record| record.owner == Some(group.record));
        let size = listed.count().max(group.members.len());
        let spare = size.saturating_sub(rolling.min_in_service.into());
        // A member that is out of service already does not count against `min_in_service`.
        let is_whole = !(self.health.doubtful.iter())
            .any(|path| *path != group.path && is_within(path, &group.path));
        let most = usize::from(rolling.batch);
        let most = if is_whole {
            most.min(spare).max(1)
        } else {
            most
        };
        let others_with = |is_counted: &dyn Fn(&Claim) -> bool| {
            let others = group.members.keys().map(|name| path_in(&group.path, name));
            let has_one = |other: &str| {
                let mut updates = claims
                    .iter()
                    .filter(|claim| claim.kind == ActionKind::Update);
                updates.any(|claim| is_within(&claim.path, other) && is_counted(claim))
            };
            others
                .filter(|other| other != member && has_one(other))
                .count()
        };
        Disrupted.unless(others_with(&|claim| claim.is_open) < most, || {
            format!("a batch is too large: {member} joins {most} being updated")
        })?;
        let pause = Duration::from_secs(rolling.pause_seconds.into());
        let is_recent = |claim: &Claim| claim.at.map(|at| at + pause) > action.claimed_at();
        Disrupted.unless(pause.is_zero() || others_with(&is_recent) < most, || {
            format!("a batch does not wait for the pause: {member} is updated within {pause:?}")
        })
    }

    fn check_repaired_first(
        &self,
        group: &ExpectedGroup,
        member: &str,
        claims: &[&Claim],
    ) -> Result<(), Finding> {
        let health = &self.health;
        let is_doubtful = health.doubtful.iter().any(|path| is_within(path, member));
        let mut expected_objects = self
            .evaluation
            .expected_objects
            .keys()
            .filter(|path| is_within(path, member));
        if is_doubtful || !expected_objects.all(|path| health.listed.contains(path)) {
            return Ok(());
        }
        for other in group.members.keys().map(|name| path_in(&group.path, name)) {
            let is_broken = health.broken.iter().any(|path| {
                let expected = self.evaluation.expected_objects.get(path);
                is_within(path, &other)
                    && expected.is_some_and(|expected| expected.served_by.is_none())
            });
            let issued = self.listing.blockers.iter().map(|blocker| &*blocker.path);
            let mut issued = issued.chain(claims.iter().map(|claim| &*claim.path));
            Disrupted.unless(
                !is_broken || issued.any(|path| is_within(path, &other)),
                || {
                    format!(
                        "a broken member is not mended first: {member} is taken out before {other}"
                    )
                },
            )?;
        }
        Ok(())
    }
}
