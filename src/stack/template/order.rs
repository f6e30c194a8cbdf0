//! Ordering things after what they depend on, without recursion.

use crate::stack::template::TemplateFault;

/// Orders `0..requires.len()` so that each comes after all that it requires, but for the edges
/// that close a cycle. `on_cycle` is shown the path that leads round each, and may stop the walk.
fn walk<E>(
    requires: &[Vec<usize>],
    on_cycle: impl Fn(&mut dyn Iterator<Item = usize>) -> Result<(), E>,
) -> Result<Vec<usize>, E> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        Unseen,
        OnPath,
        Placed,
    }

    let edges = |at: usize| requires.get(at).into_iter().flatten().copied();
    let mut marks = vec![Mark::Unseen; requires.len()];
    let mut order = Vec::with_capacity(requires.len());
    let mut roots = 0..requires.len();
    let mut path = Vec::new();
    loop {
        let next = match path.last_mut() {
            Some((_, untried)) => Iterator::next(untried),
            None => roots.next(),
        };
        let Some(at) = next else {
            let Some((done, _)) = path.pop() else {
                return Ok(order);
            };
            if let Some(mark) = marks.get_mut(done) {
                *mark = Mark::Placed;
            }
            order.push(done);
            continue;
        };
        match marks.get_mut(at) {
            Some(mark @ Mark::Unseen) => {
                *mark = Mark::OnPath;
                path.push((at, edges(at)));
            }
            Some(Mark::OnPath) => {
                let members = path.iter().map(|(member, _)| *member);
                on_cycle(&mut members.skip_while(|member| *member != at))?;
            }
            Some(Mark::Placed) | None => {}
        }
    }
}

/// Each after all that it requires, where no cycle prevents that.
pub(crate) fn post_order(requires: &[Vec<usize>]) -> Vec<usize> {
    let Ok(order) = walk::<std::convert::Infallible>(requires, |_| Ok(()));
    order
}

/// Each after all that it requires. If they form a cycle, gives its members instead, starting
/// with the lowest.
pub(crate) fn dependencies_first(requires: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    walk(requires, |members| {
        let mut cycle: Vec<_> = members.collect();
        let lowest = (cycle.iter().enumerate()).min_by_key(|(_, member)| **member);
        let lowest = lowest.map_or(0, |(place, _)| place);
        cycle.rotate_left(lowest);
        Err(cycle)
    })
}

/// The first member of a cycle, and the fault that lists them all.
pub(crate) fn cycle(members: &[usize], names: &[&str]) -> (String, TemplateFault) {
    let members = members.iter().filter_map(|at| names.get(*at));
    let members: Vec<String> = members.map(|name| (*name).into()).collect();
    let first = members.first().cloned().unwrap_or_default();
    (first, TemplateFault::Cycle { members })
}

/// Marks and gives the vertices that can be reached from `left` without passing one that was seen.
pub(crate) fn flood(edges: &[Vec<usize>], mut left: Vec<usize>, seen: &mut [bool]) -> Vec<usize> {
    let mut reached = Vec::new();
    while let Some(place) = left.pop() {
        if !std::mem::replace(&mut seen[place], true) {
            reached.push(place);
            left.extend(&edges[place]);
        }
    }
    reached
}

/// The largest sets of two or more vertices that all lead to each other, among those not yet `seen`.
/// This is Kosaraju's algorithm.
pub(crate) fn cycles(edges: &[Vec<usize>], seen: &mut [bool]) -> Vec<Vec<usize>> {
    let mut reversed = vec![Vec::new(); edges.len()];
    for (from, targets) in edges.iter().enumerate() {
        targets.iter().for_each(|to| reversed[*to].push(from));
    }
    let roots = post_order(edges).into_iter().rev();
    let components = roots.map(|root| flood(&reversed, vec![root], seen));
    components.filter(|component| component.len() > 1).collect()
}
