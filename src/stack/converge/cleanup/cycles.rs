//! Choosing the edges to leave out, so that no record waits for itself.

/// That one record requires another, by its place.
#[derive(Clone, Copy)]
pub(in crate::stack::converge) struct Edge {
    pub(in crate::stack::converge) to: usize,
    /// Whether a template said so, and not only an id among the values.
    pub(in crate::stack::converge) is_declared: bool,
}

/// An edge of each cycle, as the places that it joins. It is a declared one only if all are.
pub(in crate::stack::converge) fn edges_to_drop(edges: &[Vec<Edge>]) -> Vec<(usize, usize)> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        Unseen,
        OnPath,
        Clear,
    }

    let mut marks = vec![Mark::Unseen; edges.len()];
    // Each record's first edge that may still lead to a cycle.
    let mut tried = vec![0; edges.len()];
    let (mut path, mut dropped) = (Vec::new(), Vec::new());
    for root in 0..edges.len() {
        if marks[root] == Mark::Unseen {
            path.push(root);
        }
        while let Some(&at) = path.last() {
            marks[at] = Mark::OnPath;
            let Some(&Edge { to, .. }) = edges[at].get(tried[at]) else {
                marks[at] = Mark::Clear;
                path.pop();
                continue;
            };
            match marks[to] {
                Mark::Clear => tried[at] += 1,
                Mark::Unseen => path.push(to),
                Mark::OnPath => {
                    let is_weak = |from: usize| !edges[from][tried[from]].is_declared;
                    let nearest = path.iter().rposition(|&from| is_weak(from) || from == to);
                    let cut = nearest.filter(|&place| is_weak(path[place]));
                    let cut = cut.unwrap_or(path.len() - 1);
                    path.drain(cut + 1..)
                        .for_each(|left| marks[left] = Mark::Unseen);
                    let from = path[cut];
                    dropped.push((from, edges[from][tried[from]].to));
                    tried[from] += 1;
                }
            }
        }
    }
    dropped
}
