//! Directed graphs over dense indices. Nothing here recurses, so no graph can overflow the stack.

use bincode::{Decode, Encode};

/// A list of items for each index, in two allocations.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Lists<T> {
    ends: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Lists<T> {
    pub fn new() -> Self {
        Self { ends: Vec::new(), items: Vec::new() }
    }

    /// Groups items by their index, keeping their order.
    pub fn grouped(len: usize, pairs: Vec<(usize, T)>) -> Self {
        let mut cursors = vec![0u32; len];
        for &(index, _) in &pairs {
            cursors[index] += 1;
        }
        let mut total = 0;
        for cursor in &mut cursors {
            (*cursor, total) = (total, total + *cursor);
        }
        let mut items: Vec<T> = pairs.iter().map(|pair| pair.1).collect();
        for (index, item) in pairs {
            items[cursors[index] as usize] = item;
            cursors[index] += 1;
        }
        Self { ends: cursors, items }
    }

    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.ends.push(self.items.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn footprint(&self) -> usize {
        size_of_val(&*self.ends) + size_of_val(&*self.items)
    }

    pub fn get(&self, index: usize) -> &[T] {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.items[start as usize..self.ends[index] as usize]
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[T]> {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// The strongly connected components that `roots` reach, by Tarjan's algorithm. Each comes after all those that it
/// has an edge to, and lists its members in ascending order.
pub(crate) fn components(edges: &Lists<u32>, roots: impl IntoIterator<Item = u32>) -> Lists<u32> {
    const UNSEEN: u32 = 0;
    const DONE: u32 = u32::MAX;
    let mut components = Lists::new();
    // For each node, the earliest place on `open` that it is known to reach, counted from one.
    let mut lowest = vec![UNSEEN; edges.len()];
    let mut open = Vec::new();
    let mut path = Vec::new();
    for root in roots {
        let mut entering = (lowest[root as usize] == UNSEEN).then_some(root);
        loop {
            if let Some(node) = entering.take() {
                open.push(node);
                lowest[node as usize] = open.len() as u32;
                path.push((node as usize, open.len(), edges.get(node as usize)));
            }
            let Some((node, place, rest)) = path.last_mut() else { break };
            match rest.split_first() {
                Some((&next, _)) if lowest[next as usize] == UNSEEN => entering = Some(next),
                Some((&next, later)) => {
                    lowest[*node] = lowest[*node].min(lowest[next as usize]);
                    *rest = later;
                }
                None => {
                    if lowest[*node] as usize == *place {
                        let members = &mut open[*place - 1..];
                        members.sort_unstable();
                        for &member in members.iter() {
                            lowest[member as usize] = DONE;
                        }
                        components.push(open.drain(*place - 1..));
                    }
                    path.pop();
                }
            }
        }
    }
    components
}
