//! Puts things that depend on each other in order, where some of them form loops.

/// Groups the items `0..sources.len()`, each of which reads its `sources`, so that two items share a group
/// if each depends on the other. Each group comes after all that it reads, and is in ascending order.
/// Items that only read earlier ones keep their order.
///
/// This is Tarjan's search for strongly connected components. It keeps its own stack, since a graph from a
/// file may be one long chain.
pub(crate) fn loops_in_order(sources: &[Vec<usize>]) -> Vec<Vec<usize>> {
    const GROUPED: usize = usize::MAX;
    // For each item that has been reached, the lowest place in `open` that it is known to depend on.
    let mut lowest: Vec<Option<usize>> = vec![None; sources.len()];
    let mut open = Vec::new();
    let mut groups = Vec::new();
    for root in 0..sources.len() {
        // Each entry is an item, its own place in `open`, and how many of its sources are done.
        let mut path = Vec::new();
        if lowest[root].is_none() {
            path.push((root, open.len(), 0));
        }
        while let Some((item, place, done)) = path.pop() {
            if lowest[item].is_none() {
                lowest[item] = Some(place);
                open.push(item);
            }
            match sources[item].get(done) {
                Some(&source) if lowest[source].is_none() => {
                    path.extend([(item, place, done), (source, open.len(), 0)]);
                }
                Some(&source) => {
                    lowest[item] = lowest[item].min(lowest[source]);
                    path.push((item, place, done + 1));
                }
                None if lowest[item] == Some(place) => {
                    let mut group = open.split_off(place);
                    group.iter().for_each(|&member| lowest[member] = Some(GROUPED));
                    group.sort_unstable();
                    groups.push(group);
                }
                None => {}
            }
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::loops_in_order;

    #[test]
    fn only_the_members_of_a_loop_share_a_group() {
        // 1 and 4 read each other, 4 also reads 3, and 2 reads the loop without being on it.
        let sources = [vec![], vec![4], vec![1], vec![0], vec![1, 3], vec![2, 5]];
        assert_eq!(loops_in_order(&sources), [vec![0], vec![3], vec![1, 4], vec![2], vec![5]]);
    }

    #[test]
    fn a_long_loop_needs_no_deep_stack() {
        let count = 200_000;
        let sources: Vec<_> = (0..count).map(|item| vec![(item + 1) % count]).collect();
        assert_eq!(loops_in_order(&sources), [(0..count).collect::<Vec<_>>()]);
    }
}
