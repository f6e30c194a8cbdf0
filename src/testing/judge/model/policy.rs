//! Works out which deletion policy an accepted request gives to an existing record.

use super::listing::{Listed, Listing, Role};
use crate::testing::design::{
    ADVICE, Chain, Design, MemberType, Policy, Shape, Switch, TemplateModel,
};
use crate::testing::design::{file_name, path_in};
use crate::{DeletionPolicy, Phase, View};

/// The policy that protects a record's object or, for an owner, its contents.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Protection {
    /// The policy that a delete has to honour.
    pub(crate) policy: DeletionPolicy,
    /// The traversal that last set the policy.
    pub(crate) since: usize,
    /// Whether the stack may forget the object without deleting it.
    pub(crate) may_retain: bool,
}

impl Protection {
    /// Applies the policy of a newly accepted request. That can add protection, but never removes
    /// any.
    pub(crate) fn strengthen(&mut self, requested: RequestedPolicy, traversal: usize) {
        self.may_retain |= requested.may_retain;
        if requested.policy != DeletionPolicy::Delete {
            self.since = traversal;
            if self.policy != DeletionPolicy::Retain {
                self.policy = requested.policy;
            }
        }
    }

    /// Applies the policy of a template that the record has now converged on, unless a later
    /// request has set a policy.
    pub(crate) fn converge_on(&mut self, policy: DeletionPolicy, traversal: usize) {
        self.may_retain |= policy == DeletionPolicy::Retain;
        if self.since <= traversal {
            (self.policy, self.since) = (policy, traversal);
        }
    }
}

/// The policy that one request gives to one record.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RequestedPolicy {
    pub(crate) policy: DeletionPolicy,
    pub(crate) may_retain: bool,
    /// Whether the policy reads an attribute of a name that has no object left.
    pub(crate) is_unreadable: bool,
}

/// Finds the policy that a design has for a record. The search enters any member of a group, a
/// member that is leaving a chain, and owners that are switched off. A chain's member that changes
/// type has the policies of both its templates, but those of a shifted member's new template
/// are not certain until the member has taken it.
pub(crate) fn requested_policy(
    design: &Design,
    record: &Listed,
    view: &View,
    listing: &Listing,
) -> RequestedPolicy {
    let members = record
        .path
        .split('/')
        .filter(|name| name.parse::<u8>().is_ok());
    let choices = 0..1_u32 << members.count().min(8);
    let each = choices.map(|formers| policy_along(design, record, view, listing, formers));
    each.fold(RequestedPolicy::default(), RequestedPolicy::or)
}

/// Follows a record's path through a design. Each bit of `formers`, from the lowest, says whether
/// the next chain on the path is entered through its member's former template.
fn policy_along(
    design: &Design,
    record: &Listed,
    view: &View,
    listing: &Listing,
    mut formers: u32,
) -> RequestedPolicy {
    let mut names = record.path.split('/');
    let (mut template, mut owner): (&TemplateModel, _) = (&design.root, path_in("", ""));
    let (mut advised, mut is_on) = (RequestedPolicy::default(), true);
    let mut is_certain = true;
    // The owner's path in the form that names its file.
    let mut file = path_in("", "");
    while let Some(element) = names.next().and_then(|name| template.element(name)) {
        let mut path = path_in(&owner, &element.name);
        if path == record.path {
            let mut requested = match element.policy {
                Policy::Written(policy) => RequestedPolicy::written(policy),
                Policy::Advised => advised,
            };
            if !is_certain {
                requested.policy = DeletionPolicy::Delete;
            }
            return requested;
        }
        is_on &= element.switch == Switch::On;
        file = path_in(&file, &element.name);
        let mut shape = &element.shape;
        if let Shape::Group(_) | Shape::Chain(_) = shape {
            let Some(index) = names.next().and_then(|name| name.parse::<usize>().ok()) else {
                break;
            };
            let chain_path = path.clone();
            path = path_in(&path, &index.to_string());
            let mut label = "*";
            if let Shape::Chain(chain) = shape {
                let listed = chain.members.get(index).copied().flatten();
                let listed = listed.filter(|_| formers & 1 == 0);
                is_certain &=
                    listed.is_none() || !is_shifted(chain, index, &chain_path, &file, listing);
                formers >>= 1;
                let former = || former_type(chain, &path, &file, listing);
                let Some(member) = listed.or_else(former) else {
                    break;
                };
                (shape, label) = (chain.shape(member), member.letter());
            }
            file = path_in(&file, label);
        }
        let Some(nested) = shape.nested() else {
            break;
        };
        advised = nested
            .adviser
            .as_ref()
            .map_or_else(RequestedPolicy::default, |name| {
                let adviser = path_in(&owner, name);
                advice(template.advice_of(name), &adviser, is_on, view, listing)
            });
        (template, owner) = (&nested.template, path);
    }
    RequestedPolicy::default()
}

/// Whether a member of the chain at `path` gets a template that another member gives up, or passes
/// its own on to another member.
fn is_shifted(chain: &Chain, index: usize, path: &str, file: &str, listing: &Listing) -> bool {
    let change_at = |index: usize| {
        let listed = chain.members.get(index).copied().flatten();
        let listed = listed.filter(|member| chain.shape(*member).nested().is_some());
        let stored = former_type(chain, &path_in(path, &index.to_string()), file, listing);
        (stored != listed).then_some((stored, listed))
    };
    let Some((Some(old), Some(new))) = change_at(index) else {
        return false;
    };
    let stored = (listing.records.iter()).filter_map(|record| record.index_in(path));
    let mut changes = (0..chain.members.len()).chain(stored).filter_map(change_at);
    changes.any(|(leaving, arriving)| leaving == Some(new) || arriving == Some(old))
}

/// The former type of a chain's member, if the request still has the file of that type.
fn former_type(chain: &Chain, member: &str, file: &str, listing: &Listing) -> Option<MemberType> {
    let owners = (listing.at(member)).filter(|record| record.role == Role::Template);
    let started = owners.filter(|record| record.state != Phase::INIT_COMPLETE);
    let former = &started.max_by_key(|record| record.id)?.resource_type;
    MemberType::ALL.into_iter().find(|member| {
        chain.shape(*member).nested().is_some()
            && *former == file_name(&path_in(file, member.letter()))
    })
}

/// Works out a policy that comes from an adviser's attribute. The policy is certain if the stored
/// value agrees with the coming one, or if no value is stored and the coming one is Retain.
fn advice(
    coming: DeletionPolicy,
    adviser: &str,
    is_on: bool,
    view: &View,
    listing: &Listing,
) -> RequestedPolicy {
    let stored = |record: &Listed| {
        let values = view.resource_values(&record.id).ok()?;
        serde_json::from_value(values.attributes().get(ADVICE)?.clone()).ok()
    };
    let records = listing
        .at(adviser)
        .filter(|record| record.role == Role::Object);
    let stored: Vec<Option<DeletionPolicy>> = records.map(stored).collect();
    let is_busy = (listing.blockers.iter()).any(|blocker| blocker.path == adviser);
    let is_agreed = stored.iter().flatten().all(|policy| *policy == coming) && !is_busy;
    let is_known = stored.iter().all(Option::is_some) && !stored.is_empty();
    let is_sure = is_agreed && (is_known || coming == DeletionPolicy::Retain);
    RequestedPolicy {
        policy: if is_sure {
            coming
        } else {
            DeletionPolicy::Delete
        },
        may_retain: !(is_agreed && is_known && is_on) || coming == DeletionPolicy::Retain,
        is_unreadable: stored.iter().all(Option::is_none),
    }
}

impl RequestedPolicy {
    /// The stronger of two policies.
    fn or(self, other: Self) -> Self {
        Self {
            policy: match (self.policy, other.policy) {
                (DeletionPolicy::Retain, _) | (_, DeletionPolicy::Delete) => self.policy,
                _ => other.policy,
            },
            may_retain: self.may_retain || other.may_retain,
            is_unreadable: self.is_unreadable || other.is_unreadable,
        }
    }

    fn written(policy: DeletionPolicy) -> Self {
        let may_retain = policy == DeletionPolicy::Retain;
        Self {
            policy,
            may_retain,
            is_unreadable: false,
        }
    }
}
