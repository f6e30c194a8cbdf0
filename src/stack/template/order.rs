//! Topological ordering and cycle detection, without recursion.

use crate::stack::template::TemplateFault;

/// Orders `0..requires.len()` so that each vertex follows the vertices that it requires, ignoring
/// edges that close a cycle. `on_cycle` receives the members of each cycle, and can stop the walk
/// by returning an error.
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

/// Orders the vertices so that each follows its dependencies, except where a cycle prevents it.
pub(crate) fn post_order(requires: &[Vec<usize>]) -> Vec<usize> {
    let Ok(order) = walk::<std::convert::Infallible>(requires, |_| Ok(()));
    order
}

/// Orders the vertices so that each follows its dependencies. If there is a cycle, the error lists
/// its members, starting with the lowest.
pub(crate) fn dependencies_first(requires: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    walk(requires, |members| {
        let mut cycle: Vec<_> = members.collect();
        let lowest = (cycle.iter().enumerate()).min_by_key(|(_, member)| **member);
        let lowest = lowest.map_or(0, |(index, _)| index);
        cycle.rotate_left(lowest);
        Err(cycle)
    })
}

/// Returns the name of a cycle's first member, and the fault that lists all its members.
pub(crate) fn cycle(members: &[usize], names: &[&str]) -> (String, TemplateFault) {
    let members = members.iter().filter_map(|at| names.get(*at));
    let members: Vec<String> = members.map(|name| (*name).into()).collect();
    let first = members.first().cloned().unwrap_or_default();
    (first, TemplateFault::Cycle { members })
}

/// Returns the vertices that can be reached from `left` without passing through a `seen` vertex,
/// and marks them as seen.
pub(crate) fn mark_reachable(
    edges: &[Vec<usize>],
    mut left: Vec<usize>,
    seen: &mut [bool],
) -> Vec<usize> {
    let mut reached = Vec::new();
    while let Some(index) = left.pop() {
        if !std::mem::replace(&mut seen[index], true) {
            reached.push(index);
            left.extend(&edges[index]);
        }
    }
    reached
}

/// Returns the strongly connected components that have two or more vertices, ignoring `seen`
/// vertices. This is Kosaraju's algorithm.
pub(crate) fn cycles(edges: &[Vec<usize>], seen: &mut [bool]) -> Vec<Vec<usize>> {
    let mut reversed = vec![Vec::new(); edges.len()];
    for (from, targets) in edges.iter().enumerate() {
        targets.iter().for_each(|to| reversed[*to].push(from));
    }
    let roots = post_order(edges).into_iter().rev();
    let components = roots.map(|root| mark_reachable(&reversed, vec![root], seen));
    components.filter(|component| component.len() > 1).collect()
}
