//! The resting orders of all symbols, in one hash table that never allocates or stops to rehash.
//!
//! It is a linear hash table: it grows by splitting one bucket at a time, so the part in use stays as
//! small, and as warm in the cache, as the number of resting orders allows.

use std::hash::{BuildHasher, RandomState};

use crate::limits::{prefault, reserve};
use crate::{MarketError, Side};

const NONE: u32 = u32::MAX;
const BUCKETS_PER_ORDER: usize = 2;

#[derive(Clone, Copy)]
pub(super) struct Order {
    pub id: u64,
    pub price: i64,
    pub size: f64,
    pub symbol: u32,
    pub side: Side,
}

#[derive(Clone, Copy)]
struct Node {
    id: u64,
    price: i64,
    size: f64,
    /// The symbol times two, plus the side.
    owner: u32,
    /// The next node in the bucket, or in the free list.
    chain: u32,
    /// Neighbours among the symbol's orders, so that a clear visits no one else's.
    newer: u32,
    older: u32,
}

/// One symbol's orders, from the newest.
#[derive(Clone, Copy)]
pub(super) struct OrderList(u32);

impl Default for OrderList {
    fn default() -> Self {
        Self(NONE)
    }
}

pub(super) struct OrderPool {
    nodes: Vec<Node>,
    buckets: Vec<u32>,
    /// One less than the power of two above the number of buckets.
    mask: usize,
    free: u32,
    live: usize,
    limit: usize,
    /// Random, so that no choice of ids piles orders into one bucket. It has no effect on any book.
    seed: u64,
}

impl OrderPool {
    pub fn new(limit: usize) -> Result<Self, MarketError> {
        let nodes = reserve(limit, "orders")?;
        let mut buckets = reserve(limit * BUCKETS_PER_ORDER + 1, "order buckets")?;
        buckets.push(NONE);
        Ok(Self { nodes, buckets, mask: 1, free: NONE, live: 0, limit, seed: RandomState::new().hash_one(0) })
    }

    pub fn prefault(&mut self) {
        prefault(&mut self.nodes);
        prefault(&mut self.buckets);
    }

    pub fn live(&self) -> usize {
        self.live
    }

    #[inline]
    pub fn check_room(&self) -> Result<(), MarketError> {
        if self.live < self.limit { Ok(()) } else { Err(MarketError::TooManyOrders { limit: self.limit }) }
    }

    #[inline]
    pub fn find(&self, symbol: u32, id: u64) -> Option<u32> {
        let mut index = self.buckets[self.bucket(symbol, id)];
        while let Some(node) = self.nodes.get(index as usize) {
            if node.id == id && node.owner >> 1 == symbol {
                return Some(index);
            }
            index = node.chain;
        }
        None
    }

    #[inline]
    pub fn get(&self, index: u32) -> Order {
        let Node { id, price, size, owner, .. } = self.nodes[index as usize];
        Order {
            id,
            price,
            size,
            symbol: owner >> 1,
            side: if owner & 1 == 0 { Side::Bid } else { Side::Ask },
        }
    }

    #[inline]
    pub fn resize(&mut self, index: u32, size: f64) {
        self.nodes[index as usize].size = size;
    }

    /// Adds an order that is not there yet, after `check_room`.
    #[inline]
    pub fn insert(&mut self, list: &mut OrderList, Order { id, price, size, symbol, side }: Order) {
        self.live += 1;
        while self.buckets.len() < self.live * BUCKETS_PER_ORDER {
            self.split_bucket();
        }
        let bucket = self.bucket(symbol, id);
        let owner = symbol << 1 | side as u32;
        let node = Node { id, price, size, owner, chain: self.buckets[bucket], newer: NONE, older: list.0 };
        let index = match self.nodes.get_mut(self.free as usize) {
            Some(slot) => std::mem::replace(&mut self.free, std::mem::replace(slot, node).chain),
            None => {
                self.nodes.push(node);
                self.nodes.len() as u32 - 1
            }
        };
        self.buckets[bucket] = index;
        if let Some(older) = self.nodes.get_mut(list.0 as usize) {
            older.newer = index;
        }
        list.0 = index;
    }

    #[inline]
    pub fn remove(&mut self, list: &mut OrderList, index: u32) -> Order {
        let order = self.get(index);
        let Node { chain, newer, older, .. } = self.nodes[index as usize];
        let bucket = self.bucket(order.symbol, order.id);
        let mut link = &mut self.buckets[bucket];
        while *link != index {
            let next = *link as usize;
            link = &mut self.nodes[next].chain;
        }
        *link = chain;
        match self.nodes.get_mut(newer as usize) {
            Some(node) => node.older = older,
            None => list.0 = older,
        }
        if let Some(node) = self.nodes.get_mut(older as usize) {
            node.newer = newer;
        }
        self.nodes[index as usize].chain = std::mem::replace(&mut self.free, index);
        self.live -= 1;
        order
    }

    /// Removes a symbol's orders on one side, or on both.
    pub fn remove_all(&mut self, list: &mut OrderList, side: Option<Side>) {
        let mut index = list.0;
        while let Some(&Node { older, .. }) = self.nodes.get(index as usize) {
            if side.is_none_or(|side| side == self.get(index).side) {
                self.remove(list, index);
            }
            index = older;
        }
    }

    #[inline]
    fn bucket(&self, symbol: u32, id: u64) -> usize {
        let fold = |left: u64, right: u64| {
            let product = u128::from(left) * u128::from(right);
            (product >> 64) as u64 ^ product as u64
        };
        let mixed = fold(id ^ self.seed, 0x9E37_79B9_7F4A_7C15) ^ u64::from(symbol);
        let bucket = fold(mixed, 0xD1B5_4A32_D192_ED03) as usize & self.mask;
        std::hint::select_unpredictable(bucket < self.buckets.len(), bucket, bucket & (self.mask >> 1))
    }

    /// Adds one bucket, and moves into it its share of the bucket that stood in for it.
    fn split_bucket(&mut self) {
        let parent = self.buckets.len() & (self.mask >> 1);
        self.buckets.push(NONE);
        if self.buckets.len() > self.mask {
            self.mask = self.mask * 2 + 1;
        }
        let mut index = std::mem::replace(&mut self.buckets[parent], NONE);
        while let Some(&Node { id, owner, chain, .. }) = self.nodes.get(index as usize) {
            let bucket = self.bucket(owner >> 1, id);
            self.nodes[index as usize].chain = std::mem::replace(&mut self.buckets[bucket], index);
            index = chain;
        }
    }
}
