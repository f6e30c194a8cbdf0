//! Finding the remote units that have news for a member, without scanning all of them.
//!
//! A member's ranges say what it knows, but not where the news of one kind is. So a member that is
//! behind in a large relation also keeps bookmarks, which say how far it has been told of each kind
//! of event. Bookmarks only shorten searches: every answer is the same without them.

use super::cursor::Span;
use super::presence::Presence;
use super::sequence::{Sequence, UnitEvent};
use crate::fleet::relation::membership::{Bookmark, News};
use crate::fleet::relation::{MemberScope, Membership};
use crate::fleet::{Application, UnitId};
use crate::store::{Row, View};

/// A side with fewer units than this is searched quickly enough without bookmarks.
const LARGE_SIDE: u64 = 16;

/// The most bookmarks that a member keeps for one kind of event.
const MAX_BOOKMARKS: usize = 8;

impl Membership {
    /// The lowest-numbered remote unit, from the number `from` on, that has this event as news and
    /// had arrived by `horizon`.
    pub(in crate::fleet) fn first_with<'a>(
        &self,
        view: &'a View,
        event: UnitEvent,
        from: u64,
        horizon: Sequence,
    ) -> Option<&'a UnitId> {
        self.first_among(view, event, (from, u64::MAX), horizon)
    }

    /// Checks the member's witnesses and bookmarks against a scan of every remote unit.
    pub(in crate::fleet) fn is_news_consistent(&self, view: &View) -> bool {
        let mut unseen = self.news;
        let all = Presence::numbered(view, &self.remote_side(), (0, u64::MAX));
        for presence in all.filter(|_| self.is_watching() || self.is_ending()) {
            let Some(event) = self.news_of(view, presence) else {
                continue;
            };
            let number = presence.unit.number();
            let hides = |mark: &Bookmark| {
                number <= mark.last && presence.time_of(event) <= Some(mark.heard)
            };
            if self.news.witness(event).is_none() || self.bookmarks_of(event).any(hides) {
                return false;
            }
            if self.news.witness(event) == Some(number) {
                unseen.set(event, None);
            }
        }
        unseen == News::default()
    }

    pub(in crate::fleet::relation) fn has_news(&self) -> bool {
        self.news.events().next().is_some()
    }

    /// Finds a witness for one kind of event. The witness is taken from the middle of the unit
    /// numbers, so it is seldom replaced whether units are handled in rising or in falling order.
    pub(in crate::fleet::relation) fn find_news(&mut self, view: &View, event: UnitEvent) {
        let among = |numbers| {
            (self.first_among(view, event, numbers, Sequence::END)).map(|unit| unit.number())
        };
        let witness = among((0, u64::MAX)).map(|lowest| {
            let highest =
                Presence::numbered(view, &self.remote_side(), (lowest, u64::MAX)).next_back();
            let width = highest.map_or(0, |presence| presence.unit.number() - lowest);
            let widths = std::iter::successors(Some(width), |width| Some(width / 2));
            (widths.take_while(|width| *width > 1))
                .find_map(|width| among((lowest + width / 2, lowest + width)))
                .unwrap_or(lowest)
        });
        self.news.set(event, witness);
    }

    /// The highest unit number in a span that has any news for the member.
    pub(in crate::fleet::relation) fn last_with_news(
        &self,
        view: &View,
        span: Span,
    ) -> Option<u64> {
        let has_news = |presence: &Presence| presence.news_for(self, span.told).is_some();
        let events = self.has_news().then(|| self.news.events())?;
        let found = self.search(view, span, events, End::Highest, has_news)?;
        Some(found.number())
    }

    /// Updates the member's bookmarks after a hook, so that the next search skips the units already
    /// handled.
    ///
    /// Bookmarks must move only at that moment. While `joined` is in flight, the remote unit can
    /// leave without its departure being news yet, and a bookmark made then would hide the
    /// departure.
    pub(in crate::fleet::relation) fn move_bookmarks(&mut self, view: &View) {
        if !self.is_watching() || !self.has_news() || !self.wants_bookmarks(view) {
            return;
        }
        let mut moved = Vec::with_capacity(self.bookmarks.len() + 1);
        for event in News::EVENTS {
            self.add_bookmarks(view, event, &mut moved);
        }
        self.bookmarks = moved.into();
    }

    fn wants_bookmarks(&self, view: &View) -> bool {
        let is_large = |remote: &Row<Application>| remote.alive_units() >= LARGE_SIDE;
        !matches!(self.scope, MemberScope::Container(_))
            && (!self.bookmarks.is_empty()
                || self.joined >= LARGE_SIDE
                || view.peek(&self.remote).is_some_and(is_large))
    }

    /// Appends the new bookmarks for one kind of event. Each bookmark covers more units than the
    /// one before it, and is older. The last one covers every unit.
    fn add_bookmarks(&self, view: &View, event: UnitEvent, all: &mut Vec<Bookmark>) {
        let (start, latest) = (all.len(), Sequence::latest(view));
        let mark = |last, heard| Bookmark { event, last, heard };
        let heard = self.before_oldest_news(view, event).unwrap_or(latest);
        // Changes are delivered in rounds, which keeps the oldest undelivered change recent. Other
        // events are delivered from the lowest unit up, and need more bookmarks.
        let lowest = (event != UnitEvent::Change && heard < latest)
            .then(|| self.first_with(view, event, 0, Sequence::END));
        if let Some(lowest) = lowest.flatten().map(UnitId::number) {
            all.extend(lowest.checked_sub(1).map(|last| mark(last, latest)));
            let still_helps = |old: &&Bookmark| old.last >= lowest && old.heard > heard;
            all.extend(self.bookmarks_of(event).filter(still_helps));
        }
        if all.len() - start >= MAX_BOOKMARKS {
            // Drop the bookmark that adds the fewest units to the one before it, since it saves the
            // least work.
            let reach = |at: &usize| all[*at].last.saturating_sub(all[at - 1].last);
            if let Some(least) = (start + 1..all.len()).min_by_key(reach) {
                all.remove(least);
            }
        }
        all.push(mark(u64::MAX, heard));
    }

    /// The position just before the oldest event of this kind that is still news, if there is one.
    fn before_oldest_news(&self, view: &View, event: UnitEvent) -> Option<Sequence> {
        self.news.witness(event)?;
        let known = self.bookmarks_of(event).last().map(|mark| mark.heard);
        let known = known.or_else(|| self.spans(view, 0).map(|span| span.told).min())?;
        let mut since = Presence::since(view, &self.remote_side(), event, known);
        let oldest = since.find(|presence| self.news_of(view, presence) == Some(event))?;
        oldest.time_of(event).map(Sequence::previous)
    }

    fn bookmarks_of(&self, event: UnitEvent) -> impl Iterator<Item = &Bookmark> {
        (self.bookmarks.iter()).filter(move |mark| mark.event == event)
    }

    /// Like [`first_with`](Self::first_with), but only for the unit numbers from `from` to `to`.
    fn first_among<'a>(
        &self,
        view: &'a View,
        event: UnitEvent,
        (from, to): (u64, u64),
        horizon: Sequence,
    ) -> Option<&'a UnitId> {
        let has_bookmarks = !self.bookmarks.is_empty();
        let first_in = |span: Span| {
            let news = |presence: &Presence| match has_bookmarks {
                true => self.news_of(view, presence),
                false => presence.news_for(self, span.told),
            };
            let is_wanted =
                |presence: &Presence| presence.arrived <= horizon && news(presence) == Some(event);
            let last = span.last.min(to);
            self.search(view, Span { last, ..span }, [event], End::Lowest, is_wanted)
        };
        let is_in_reach = |span: &Span| span.first <= to;
        if has_bookmarks {
            let marks = self.bookmarks_of(event).filter(|mark| mark.last >= from);
            let spans = Span::series(from, marks.map(|mark| (mark.last, mark.heard)));
            spans.take_while(is_in_reach).find_map(first_in)
        } else {
            (self.spans(view, from).take_while(is_in_reach)).find_map(first_in)
        }
    }

    /// Finds the unit nearest to one end of a span that satisfies `is_wanted`. The predicate must
    /// accept only units that have one of `events` as news.
    fn search<'a>(
        &self,
        view: &'a View,
        span: Span,
        events: impl IntoIterator<Item = UnitEvent>,
        end: End,
        is_wanted: impl Fn(&Presence) -> bool,
    ) -> Option<&'a UnitId> {
        let (side, mut events) = (self.remote_side(), events.into_iter());
        let by_number = || {
            let mut rows = Presence::numbered(view, &side, (span.first, span.last));
            std::iter::from_fn(move || match end {
                End::Lowest => rows.next(),
                End::Highest => rows.next_back(),
            })
        };
        if self.is_ending() {
            // An ending member departs every unit that it has joined. Those departures have no
            // events, so search by number.
            let any_joined =
                events.any(|event| event == UnitEvent::Departure) && span.told < Sequence::END;
            let found = any_joined.then(|| by_number().find(|presence| is_wanted(presence)));
            return Some(&found??.unit);
        }
        // A scan by number is quick if many units have news, and a scan by event is quick if few
        // have. Run both in step until either has the answer.
        let (mut in_order, mut nearest) = (None, None::<&UnitId>);
        for recent in events.flat_map(|event| Presence::since(view, &side, event, span.told)) {
            let next = in_order.get_or_insert_with(by_number).next()?;
            if is_wanted(next) {
                return Some(&next.unit);
            }
            let number = recent.unit.number();
            if (span.first..=span.last).contains(&number)
                && nearest.is_none_or(|nearest| end.prefers(number, nearest.number()))
                && is_wanted(recent)
            {
                nearest = Some(&recent.unit);
            }
        }
        nearest
    }
}

/// The end of a span at which a search starts.
#[derive(Clone, Copy)]
enum End {
    Lowest,
    Highest,
}

impl End {
    fn prefers(self, number: u64, other: u64) -> bool {
        match self {
            Self::Lowest => number < other,
            Self::Highest => number > other,
        }
    }
}
