//! How much a unit has been told about the other units in a relation.
//!
//! A unit that is up to date needs one number, its membership's `cursor`: it knows of every event
//! up to that point in the sequence. But hooks run in the order of unit numbers, not of events. So
//! while a unit catches up, ranges of unit numbers have cursors of their own.

use serde::{Deserialize, Serialize};

use super::counterpart::Counterpart;
use super::presence::Presence;
use super::sequence::{Sequence, UnitEvent};
use crate::Error;
use crate::fleet::UnitId;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::relation::membership::Side;
use crate::fleet::relation::{Membership, RelationId};
use crate::rows::erase_all;
use crate::store::{Record, Row, View};

type MemberKey = (UnitId, RelationId);

/// A member's cursor for a range of remote units. The range starts after the member's previous
/// range, and ends at the unit number `last`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::fleet) struct CursorRange {
    pub(in crate::fleet) member: MemberKey,
    pub(in crate::fleet) last: u64,
    pub(in crate::fleet) told: Sequence,
}

impl Record for CursorRange {
    const TABLE: &'static str = "orchstate.relation_cursors";
    const PRIVATE: bool = true;
    type Key = (MemberKey, u64);

    fn key(&self) -> Self::Key {
        (self.member.clone(), self.last)
    }
}

/// The remote units numbered from `first` to `last`. The member knows of their events up to `told`.
#[derive(Clone, Copy)]
pub(in crate::fleet::relation) struct Span {
    pub(in crate::fleet::relation) first: u64,
    pub(in crate::fleet::relation) last: u64,
    pub(in crate::fleet::relation) told: Sequence,
}

impl Span {
    /// Consecutive spans from the number `from` on, given the `last` and the `told` of each.
    pub(in crate::fleet::relation) fn series(
        from: u64,
        ends: impl Iterator<Item = (u64, Sequence)>,
    ) -> impl Iterator<Item = Self> {
        ends.scan(Some(from), |next, (last, told)| {
            let first = std::mem::replace(next, last.checked_add(1))?;
            Some(Self { first, last, told })
        })
    }
}

impl Membership {
    pub(in crate::fleet::relation) fn remote_side(&self) -> Side {
        (self.relation, self.scope.clone(), self.remote.clone())
    }

    /// The event of one remote unit that the member has yet to be told of.
    pub(in crate::fleet::relation) fn news_of(
        &self,
        view: &View,
        presence: &Presence,
    ) -> Option<UnitEvent> {
        presence.news_for(self, self.told_of(view, presence.unit.number()))
    }

    /// The remote units that the member has joined, by number.
    pub(in crate::fleet::relation) fn joined_presences<'a>(
        &'a self,
        view: &'a View,
    ) -> impl Iterator<Item = &'a Row<Presence>> {
        let joined = self.spans(view, 0).flat_map(move |span| {
            Presence::numbered(view, &self.remote_side(), (span.first, span.last))
                .filter(move |presence| presence.unit != self.unit && presence.is_joined(span.told))
        });
        joined.take_while(|_| self.joined > 0)
    }

    fn ranges<'a>(
        &self,
        view: &'a View,
        lasts: (u64, u64),
    ) -> impl DoubleEndedIterator<Item = &'a Row<CursorRange>> + use<'a> {
        let keys = (self.key(), lasts.0)..=(self.key(), lasts.1);
        view.key_entries(&keys).map(|(_, row)| row)
    }

    /// The spans that cover all unit numbers from `from` on.
    pub(in crate::fleet::relation) fn spans<'a>(
        &self,
        view: &'a View,
        from: u64,
    ) -> impl Iterator<Item = Span> + use<'a> {
        let ranges = self.ranges(view, (from, u64::MAX));
        let ends = (ranges.map(|range| (range.last, range.told))).chain([(u64::MAX, self.cursor)]);
        Span::series(from, ends)
    }

    /// The span that ends just below a number.
    fn span_below(&self, view: &View, number: u64) -> Option<Span> {
        let last = number.checked_sub(1)?;
        let before = last.checked_sub(1);
        let before = before.and_then(|before| self.ranges(view, (0, before)).next_back());
        Some(Span {
            first: before.map_or(0, |range| range.last + 1),
            last,
            told: self.told_of(view, last),
        })
    }

    fn told_of(&self, view: &View, number: u64) -> Sequence {
        let range = self.ranges(view, (number, u64::MAX)).next();
        range.map_or(self.cursor, |range| range.told)
    }

    /// The cursor of a member that is fully up to date.
    fn present(&self, view: &View) -> Sequence {
        match self.is_ending() {
            true => Sequence::END,
            false => Sequence::latest(view),
        }
    }
}

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn record_joined(
        &mut self,
        member: &Membership,
        remote: &UnitId,
    ) -> Result<(), Error> {
        self.count_joined_by(&Presence::key_in(member, remote), 1)?;
        let member = Membership {
            joined: member.joined.saturating_add(1),
            ..member.clone()
        };
        // The `changed` hook that follows `joined` delivers the latest settings.
        self.record_changed(&member, remote, true)
    }

    /// Notes that a member has been told of a remote unit's settings, which may have changed again.
    pub(in crate::fleet) fn record_changed(
        &mut self,
        member: &Membership,
        remote: &UnitId,
        is_latest: bool,
    ) -> Result<(), Error> {
        let presence = self.existing::<Presence>(&Presence::key_in(member, remote))?;
        let unheard = presence.changed.filter(|_| !is_latest).or(presence.left);
        let told = unheard.map_or_else(|| Sequence::latest(self), Sequence::previous);
        let news = presence.news_for(member, told);
        self.advance_cursor(
            member.clone(),
            remote.number(),
            news.map(|event| (event, told)),
        )
    }

    pub(in crate::fleet) fn record_departed(
        &mut self,
        member: &Membership,
        remote: &UnitId,
    ) -> Result<(), Error> {
        self.count_joined_by(&Presence::key_in(member, remote), -1)?;
        let member = Membership {
            joined: member.joined.saturating_sub(1),
            ..member.clone()
        };
        self.advance_cursor(member, remote.number(), None)
    }

    /// Advances a member's cursor for one remote unit. The cursor moves to the present, unless
    /// `more` gives an event that is still news and the position just before it.
    fn advance_cursor(
        &mut self,
        mut member: Membership,
        number: u64,
        more: Option<(UnitEvent, Sequence)>,
    ) -> Result<(), Error> {
        let present = member.present(self);
        let mut below = member.span_below(self, number);
        let mut quiet_to = None;
        // The units just below this one that have no news are up to date too, so merge them into
        // one range.
        while let Some(span) = below {
            let unheard = member.last_with_news(self, span);
            if unheard != Some(span.last) {
                self.erase::<CursorRange>(&(member.key(), span.last))?;
                quiet_to = quiet_to.or(Some(span.last));
            }
            if let Some(last) = unheard {
                self.write_range(&member, last, span.told)?;
                break;
            }
            below = member.span_below(self, span.first);
        }
        if let Some((event, _)) = more {
            member
                .news
                .set(event, member.news.witness(event).or(Some(number)));
            (quiet_to.iter()).try_for_each(|last| self.write_range(&member, *last, present))?;
        }
        self.write_range(&member, number, more.map_or(present, |(_, told)| told))?;
        self.replace_witnesses(&mut member, number)?;
        member.move_bookmarks(self);
        self.store_member(member)
    }

    fn write_range(&mut self, member: &Membership, last: u64, told: Sequence) -> Result<(), Error> {
        let member = member.key();
        self.write(CursorRange { member, last, told })
    }

    /// Stores a member after rechecking its news, since the remote unit with this number may no
    /// longer have any.
    pub(in crate::fleet::relation) fn store_reviewed(
        &mut self,
        mut member: Membership,
        number: u64,
    ) -> Result<(), Error> {
        self.replace_witnesses(&mut member, number)?;
        self.store_member(member)
    }

    /// Finds a new witness for each kind of event whose witness is the unit with this number. If no
    /// news is left, drops the member's ranges and bookmarks.
    fn replace_witnesses(&mut self, member: &mut Membership, number: u64) -> Result<(), Error> {
        for event in member.news.events() {
            if member.news.witness(event) == Some(number) {
                member.find_news(self, event);
            }
        }
        if !member.has_news() {
            member.bookmarks = Box::default();
            if self.erase_ranges(member)? {
                member.cursor = member.present(self);
            }
        }
        Ok(())
    }

    /// Erases a member's ranges, and returns whether it had any.
    fn erase_ranges(&mut self, member: &Membership) -> Result<bool, Error> {
        let ranges = cloned_rows(member.ranges(self, (0, u64::MAX)));
        let had_any = !ranges.is_empty();
        erase_all(self, ranges).map(|()| had_any)
    }

    /// Erases a leaving member's ranges, and releases the presences that it has joined. Only a
    /// forced unit leaves while it still has units joined.
    pub(in crate::fleet::relation) fn forget_cursor(
        &mut self,
        member: &Membership,
    ) -> Result<(), Error> {
        // A Dying relation's counts need no update, since its presences are erased with it.
        if member.joined > 0 && self.relation(&member.relation)?.life.is_alive() {
            for presence in cloned_rows(member.joined_presences(self)) {
                self.count_joined_by(&presence.key(), -1)?;
            }
        }
        self.erase_ranges(member).map(drop)
    }
}

/// # Relations: joined units
impl View {
    /// The remote units for which a unit has finished `joined` in a relation, and not yet
    /// `departed`, by number.
    pub fn joined_units<'a>(
        &'a self,
        unit: &UnitId,
        relation: &RelationId,
    ) -> impl Iterator<Item = &'a UnitId> + use<'a> {
        let key = (unit.clone(), *relation);
        let joined = (self.peek::<Membership>(&key).into_iter())
            .flat_map(|member| member.joined_presences(self));
        (joined.map(|presence| &presence.unit)).chain(Counterpart::joined_units(self, &key))
    }
}
