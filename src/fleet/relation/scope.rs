//! Moving units into and out of scopes.

use super::membership::{Delivery, News};
use super::news::sequence::{Sequence, UnitEvent};
use super::{MemberState, Membership, Relation, StoredSettings};
use crate::Error;
use crate::fleet::cascade::{Cascade, cloned_rows};
use crate::fleet::{Agent, Unit};
use crate::store::Record;

impl Cascade<'_, '_> {
    pub(in crate::fleet) fn add_memberships(&mut self, unit: &Unit) -> Result<(), Error> {
        let side = unit.id().application();
        let open_to = |principal| self.lookup(Relation::BY_UNIT_GROUP, &(side.clone(), principal));
        let principal = unit.principal().map(|id| id.application().clone());
        let own = principal.map(|name| open_to(Some(name)));
        let relations = cloned_rows(open_to(None).chain(own.into_iter().flatten()));
        (relations.iter()).try_for_each(|relation| self.add_member(unit, relation))
    }

    pub(super) fn add_members(&mut self, relation: &Relation) -> Result<(), Error> {
        for side in relation.applications() {
            // A subordinate application may serve many principal applications, so search from this
            // principal's units.
            let units = match relation.principal_of(side) {
                Some(principal) => cloned_rows(
                    (self.units_of(principal))
                        .filter_map(|unit| self.subordinate_from(unit.id(), side)),
                ),
                None => cloned_rows(self.units_of(side)),
            };
            for unit in units.iter().filter(|unit| unit.life.is_alive()) {
                self.add_member(unit, relation)?;
            }
        }
        Ok(())
    }

    fn add_member(&mut self, unit: &Unit, relation: &Relation) -> Result<(), Error> {
        let side = unit.id().application();
        relation.scope_of(unit).map_or(Ok(()), |scope| {
            self.store_member(Membership {
                unit: unit.key(),
                relation: relation.id,
                remote: relation.remote_of(side).clone(),
                scope,
                state: MemberState::Outside,
                joined: 0,
                delivery: Delivery::Delivered,
                is_implicit: relation.is_implicit_for(side),
                arrived: Sequence::START,
                cursor: Sequence::START,
                news: News::default(),
                bookmarks: Box::default(),
            })
        })
    }

    /// Enters the scope, unless an earlier claim of `created` did.
    pub(in crate::fleet) fn enter(&mut self, member: &Membership) -> Result<(), Error> {
        if member.state != MemberState::Outside {
            return Ok(());
        }
        self.write(StoredSettings::of_unit(
            member.relation,
            &member.unit,
            &member.scope,
        ))?;
        if member.hosts_remote() && (self.subordinate_from(&member.unit, &member.remote)).is_none()
        {
            let principal = self.unit(&member.unit)?;
            self.create_unit(&member.remote, Some(&principal))?;
        }
        self.set_member_state(member, MemberState::Entered)?;
        self.publish_first_address(member)
    }

    /// Advances a member that has finished `created`, or has entered without that hook.
    pub(in crate::fleet) fn finish_entering(&mut self, member: &Membership) -> Result<(), Error> {
        let is_ending = !self.unit(&member.unit)?.life.is_alive()
            || !self.relation(&member.relation)?.life.is_alive();
        match self.existing::<Agent>(&member.unit)?.has_started() {
            _ if is_ending => self.end_member(member),
            true => self.make_visible(member),
            false => self.set_member_state(member, MemberState::Created),
        }
    }

    /// Makes a member visible to the other units in its scope, and starts telling it of them.
    pub(in crate::fleet) fn make_visible(&mut self, member: &Membership) -> Result<(), Error> {
        let arrived = Sequence::issue(self)?;
        self.record_arrival(member, arrived)?;
        let mut member = Membership {
            state: MemberState::Visible,
            arrived,
            ..member.told_of_application(self, 0)
        };
        if !member.is_implicit {
            member.find_news(self, UnitEvent::Arrival);
        }
        self.store_member(member)
    }

    /// Starts a member's departure, because its unit or its relation is Dying.
    pub(in crate::fleet) fn start_leaving(&mut self, member: &Membership) -> Result<(), Error> {
        match member.state {
            MemberState::Outside => self.leave(member),
            MemberState::Entered | MemberState::Ending | MemberState::Dropped => Ok(()),
            MemberState::Created => self.end_member(member),
            MemberState::Visible => {
                self.end_member(member)?;
                self.record_departure(member)
            }
        }
    }

    fn end_member(&mut self, member: &Membership) -> Result<(), Error> {
        if member.is_implicit {
            return self.leave(member);
        }
        // A Dying unit stays in its peer relations until it is removed, so that its last hooks can
        // read their settings.
        let outlives = self.unit(&member.unit)?.life.is_alive()
            && self.application(member.unit.application())?.life.is_alive();
        let mut member = Membership {
            state: match member.is_peer() && outlives {
                true => MemberState::Dropped,
                false => MemberState::Ending,
            },
            news: News::default(),
            bookmarks: Box::default(),
            ..member.clone()
        };
        if member.joined > 0 {
            member.find_news(self, UnitEvent::Departure);
        }
        self.store_member(member)
    }

    /// Erases a membership. The member must no longer be visible.
    pub(in crate::fleet) fn leave(&mut self, member: &Membership) -> Result<(), Error> {
        self.forget_cursor(member)?;
        self.touch(&member.unit);
        self.touch(&member.relation);
        self.erase::<Membership>(&member.key()).map(drop)
    }

    fn set_member_state(&mut self, member: &Membership, state: MemberState) -> Result<(), Error> {
        self.store_member(Membership {
            state,
            ..member.clone()
        })
    }
}
