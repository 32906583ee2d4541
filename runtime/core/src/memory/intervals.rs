//! Ranges that may overlap, and a search for one that covers another. Each step is logarithmic.
//!
//! It is a treap: a search tree by key, and a heap by a hash of the key, which keeps it shallow.
//! Each node knows the furthest end below it, so a search passes over all that ends too early.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

/// A range's start, and a number that tells it from others with that start.
pub(super) type Key = (u64, u64);

type Tree = Option<Box<Node>>;

struct Node {
    key: Key,
    end: u64,
    priority: u64,
    furthest_end: u64,
    lower: Tree,
    higher: Tree,
}

#[derive(Default)]
pub(super) struct Intervals(Tree);

impl Intervals {
    /// `key` is not among them.
    pub fn insert(&mut self, key: Key, end: u64) {
        let priority = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
        let new = Node { key, end, priority, furthest_end: end, lower: None, higher: None };
        let (lower, higher) = split(self.0.take(), key);
        self.0 = join(join(lower, Some(Box::new(new))), higher);
    }

    pub fn remove(&mut self, key: Key) {
        let (lower, rest) = split(self.0.take(), key);
        self.0 = join(lower, split(rest, (key.0, key.1 + 1)).1);
    }

    /// The highest key among those that cover `range`.
    pub fn covering(&self, range: &Range<u64>) -> Option<Key> {
        covering(&self.0, range)
    }
}

fn covering(tree: &Tree, range: &Range<u64>) -> Option<Key> {
    let node = tree.as_ref().filter(|node| node.furthest_end >= range.end)?;
    if node.key.0 > range.start {
        return covering(&node.lower, range);
    }
    covering(&node.higher, range)
        .or((node.end >= range.end).then_some(node.key))
        .or_else(|| covering(&node.lower, range))
}

/// A node whose children have changed.
fn updated(mut node: Box<Node>) -> Tree {
    let furthest = |tree: &Tree| tree.as_ref().map_or(0, |it| it.furthest_end);
    node.furthest_end = node.end.max(furthest(&node.lower)).max(furthest(&node.higher));
    Some(node)
}

/// The keys below `key`, and the others.
fn split(tree: Tree, key: Key) -> (Tree, Tree) {
    let Some(mut node) = tree else { return (None, None) };
    let other;
    if node.key < key {
        (node.higher, other) = split(node.higher.take(), key);
        (updated(node), other)
    } else {
        (other, node.lower) = split(node.lower.take(), key);
        (other, updated(node))
    }
}

fn join(lower: Tree, higher: Tree) -> Tree {
    match (lower, higher) {
        (Some(mut lower), Some(higher)) if lower.priority > higher.priority => {
            lower.higher = join(lower.higher.take(), Some(higher));
            updated(lower)
        }
        (Some(lower), Some(mut higher)) => {
            higher.lower = join(Some(lower), higher.lower.take());
            updated(higher)
        }
        (lower, higher) => lower.or(higher),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_agrees_with_a_list() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut intervals, mut list) = (Intervals::default(), Vec::<(Key, u64)>::new());
        for number in 0..2000 {
            if random.u8(..5) < 2 && !list.is_empty() {
                intervals.remove(list.swap_remove(random.usize(..list.len())).0);
            } else {
                let start = random.u64(..1000);
                let end = start + (1 << random.u32(..7));
                intervals.insert((start, number), end);
                list.push(((start, number), end));
            }
            let start = random.u64(..1000);
            let range = start..start + random.u64(1..20);
            let covers = list.iter().filter(|(key, end)| key.0 <= start && *end >= range.end);
            assert_eq!(intervals.covering(&range), covers.map(|it| it.0).max());
        }
    }
}
