//! The numbers that the kernels read: packed weights, and each worker's short lists.

use std::collections::HashMap;

use attick_models::plan::{Matrix, Norm};

use super::matrix::{self, Layout, PACK_BYTES};
use super::steps::Product;
use super::text::varying;
use super::tiles;

pub(super) struct Data {
    pub weights: Vec<u8>,
    /// Gains, rates and other lists that are no part of a product: one run for each worker, all of one
    /// length.
    pub vectors: Vec<Vec<f32>>,
    /// Entries of the vectors that name a place in scratch, as a worker, an index and a step's offset.
    places: Vec<(usize, usize, usize)>,
    /// Where each unsplit matrix is, by its identity. Several stages of a window may read one.
    packed: HashMap<(usize, Layout), usize>,
    workers: usize,
}

/// A product's weights in memory.
#[derive(Clone)]
pub(super) struct Packed {
    pub layout: Layout,
    /// The expressions for a worker's packs and for its lists, with a comma between them.
    pub addresses: String,
}

impl Data {
    pub fn new(workers: usize) -> Self {
        let vectors = vec![Vec::new(); workers];
        Self { weights: Vec::new(), vectors, places: Vec::new(), packed: HashMap::new(), workers }
    }

    const fn next_pack(&self) -> usize {
        self.weights.len() / PACK_BYTES
    }

    /// Appends a list to each worker's vectors, and returns the expression for it. A single list is for all
    /// workers; otherwise those past the last get zeros.
    pub fn vector(&mut self, lists: &[Vec<f32>]) -> String {
        let at = self.vectors[0].len();
        for (worker, vectors) in self.vectors.iter_mut().enumerate() {
            vectors.extend(lists.get(if lists.len() == 1 { 0 } else { worker }).into_iter().flatten());
            // The spare quad lets a kernel read whole quads from any place in the list.
            vectors.resize(at + lists[0].len().next_multiple_of(4) + 4, 0.0);
        }
        format!("(vectors + {})", varying(at))
    }

    pub fn shared_vector(&mut self, numbers: &[f32]) -> String {
        self.vector(&[numbers.to_vec()])
    }

    /// Whole numbers, as the bits of floats.
    pub fn counts(&mut self, lists: &[Vec<usize>]) -> String {
        let as_floats = |list: &Vec<usize>| list.iter().map(|&count| f32::from_bits(count as u32)).collect();
        self.vector(&lists.iter().map(as_floats).collect::<Vec<_>>())
    }

    /// As [`Self::counts`] for steps' offsets, which [`Self::fill_in_places`] turns into places in scratch.
    pub fn offsets(&mut self, lists: &[Vec<usize>]) -> String {
        let at = self.vectors[0].len();
        for worker in 0..self.workers {
            let list = lists.get(if lists.len() == 1 { 0 } else { worker }).into_iter().flatten();
            self.places.extend((at..).zip(list).map(|(index, &offset)| (worker, index, offset)));
        }
        self.vector(&[vec![0.0; lists[0].len()]])
    }

    pub fn fill_in_places(&mut self, place_of: impl Fn(usize) -> usize) {
        for (worker, index, offset) in self.places.drain(..) {
            self.vectors[worker][index] = f32::from_bits(place_of(offset) as u32);
        }
    }

    /// Numbers among the weights, as whole packs.
    pub fn constants(&mut self, numbers: &[f32]) -> String {
        let at = self.next_pack();
        self.weights.extend(bytemuck::cast_slice(numbers));
        format!("weights + {}", varying(at))
    }

    pub fn table(&mut self, table: &Matrix) -> String {
        let at = self.next_pack();
        matrix::pack_table(table, &mut self.weights);
        format!("weights + {}", varying(at))
    }

    /// For a batch. It returns the expressions for the packs and for the lists, with a comma between them.
    pub fn tiled_product(&mut self, product: &Product) -> String {
        let packs_at = self.next_pack();
        let lists = tiles::pack(&product.weights[0], &product.bias[0], &mut self.weights);
        format!("weights + {}, {}", varying(packs_at), self.constants(&lists))
    }

    /// With `norm`, the product's lists include those for taking it in the same pass.
    pub fn product(&mut self, product: &Product, layout: Layout, norm: Option<&Norm>) -> Packed {
        let shards = product.weights.len();
        let key = (shards == 1 && norm.is_none()).then(|| (product.weights[0].identity(), layout));
        let known = key.and_then(|key| self.packed.get(&key).copied());
        let packs_at = known.unwrap_or(self.next_pack());
        self.packed.extend(key.map(|key| (key, packs_at)));
        let mut lists = Vec::new();
        for (shard, weights) in product.weights.iter().enumerate() {
            let bias = &product.bias[shard % product.bias.len()];
            lists.extend(layout.lists(weights, bias));
            if known.is_none() {
                lists.extend(layout.pack(weights, bias, norm, &mut self.weights));
            }
        }
        // A worker that skips the product still fetches, so that no register is ever left undefined.
        let own = |packs: usize| match shards {
            1 => String::new(),
            _ if shards == self.workers => format!(" + worker * {packs}"),
            _ => format!(" + worker % {shards} * {packs}"),
        };
        let own_packs = own(layout.packs());
        let own_lists = own(size_of_val(&lists[..]) / PACK_BYTES / shards);
        let addresses =
            format!("weights + {}{own_packs}, {}{own_lists}", varying(packs_at), self.constants(&lists));
        Packed { layout, addresses }
    }
}
