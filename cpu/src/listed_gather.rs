//! Copies a part of a window that follows no even pattern, from a list of the source of every number.
//!
//! Going through that list would take a load for each number, so it is compiled first. Rows that are made of
//! stretches become a copy for each stretch. Rows whose numbers lie far apart, and of which each reads the
//! numbers just after another's, become transposes: row k of `[0, 48, 96]`, `[1, 49, 97]`, ... is number k of
//! three lines.

use super::frame::vectors;
use super::simd::{MAX_LANES, Target};
use super::transpose::transpose_to;
use attick_models::plan::Span;
use std::cell::Cell;
use std::collections::HashMap;

/// Fewer rows than this leave a transposed square too empty to pay.
const FEWEST_TRANSPOSED: usize = 4;

pub struct ListedGather {
    /// In the order of their targets, since each may spill into the next.
    stretches: Vec<Stretch>,
    /// The `(from, to)` of each lone number, and of those of the last stretches, which have no room to spill.
    singles: Vec<(u32, u32)>,
    /// These write whole rows, and come last, so that nothing spills into them.
    transposes: Vec<Transpose>,
}

/// Targets count from the start of the output. Addresses fit 32 bits, by the planner's limit on a window's
/// size.
struct Stretch {
    from: u32,
    to: u32,
    len: u32,
    /// Whether all its numbers are the one at `from`.
    repeats: bool,
}

struct Transpose {
    /// Where the first row's numbers come from.
    lines: Vec<u32>,
    /// Where each row goes.
    targets: Vec<u32>,
}

impl ListedGather {
    /// Takes the source of each number of `output`. If that is longer than its stride, it holds many rows,
    /// with padding between them.
    pub fn new(addresses: &[usize], output: Span) -> Self {
        let [width, stride] = if output.len > output.stride {
            [(output.len - 1) % output.stride + 1, output.stride]
        } else {
            [flattened_width(addresses); 2]
        };
        let rows: Vec<_> = addresses.chunks(stride).map(|row| &row[..width]).collect();
        let target = |row: usize| (row * stride) as u32;
        let mut gather = Self { stretches: Vec::new(), singles: Vec::new(), transposes: Vec::new() };
        let mut is_transposed = vec![false; rows.len()];
        for chain in chains(&rows) {
            chain.iter().for_each(|&row| is_transposed[row] = true);
            let lines = rows[chain[0]].iter().map(|&address| address as u32).collect();
            gather.transposes.push(Transpose { lines, targets: chain.into_iter().map(target).collect() });
        }
        let end = output.len.next_multiple_of(MAX_LANES) as u32;
        for row in (0..rows.len()).filter(|&row| !is_transposed[row]) {
            for stretch in stretches(rows[row], target(row)) {
                let Stretch { from, to, len, repeats } = stretch;
                if len > 1 && to + len.next_multiple_of(MAX_LANES as u32) <= end {
                    gather.stretches.push(stretch);
                } else {
                    gather
                        .singles
                        .extend((0..len).map(|at| (if repeats { from } else { from + at }, to + at)));
                }
            }
        }
        gather
    }

    #[inline(always)]
    pub fn run<T: Target>(&self, target: T, cells: &[Cell<f32>], output: &[Cell<f32>]) {
        for stretch in &self.stretches {
            let from = stretch.from as usize;
            let to = stretch.to as usize;
            let len = stretch.len as usize;
            if stretch.repeats {
                let x = target.splat(cells[from].get());
                vectors::<T>(len).for_each(
                    #[inline(always)]
                    |at| x.store(output, to + at),
                );
            } else if len <= T::LANES {
                target.load(cells, from).store(output, to);
            } else {
                let len = len.next_multiple_of(T::LANES);
                let [from, to] = [&cells[from..][..len], &output[to..][..len]];
                for (from, to) in from.chunks_exact(T::LANES).zip(to.chunks_exact(T::LANES)) {
                    target.load(from, 0).store(to, 0);
                }
            }
        }
        for &(from, to) in &self.singles {
            output[to as usize].set(cells[from as usize].get());
        }
        for Transpose { lines, targets } in &self.transposes {
            let line = |index: usize| &cells[lines[index] as usize..];
            transpose_to(target, line, [lines.len(), targets.len()], 1.0, |row| {
                &output[targets[row] as usize..]
            });
        }
    }
}

/// The length of the rows of a transposed table that has been flattened into one row, or else all of it.
///
/// Such rows have no padding to spill into, so they have to fill a vector.
fn flattened_width(addresses: &[usize]) -> usize {
    let width = addresses.iter().position(|&address| address == addresses[0] + 1);
    width
        .filter(|&width| width >= MAX_LANES && addresses.len().is_multiple_of(width))
        .unwrap_or(addresses.len())
}

/// Cuts a row, which goes to `to`, into its stretches.
fn stretches(mut row: &[usize], mut to: u32) -> impl Iterator<Item = Stretch> {
    std::iter::from_fn(move || {
        let from = *row.first()?;
        let repeats = row.get(1) == Some(&from);
        let step = usize::from(!repeats);
        let len = row.iter().enumerate().take_while(|&(at, &address)| address == from + at * step).count();
        let stretch = Stretch { from: from as u32, to, len: len as u32, repeats };
        row = &row[len..];
        to += stretch.len;
        Some(stretch)
    })
}

/// Groups of scattered rows, in which each row's sources are just after those of the row before.
fn chains(rows: &[&[usize]]) -> Vec<Vec<usize>> {
    let is_scattered = |row: &[usize]| 2 * stretches(row, 0).count() > row.len();
    let mut scattered: Vec<_> = (0..rows.len()).filter(|&row| is_scattered(rows[row])).collect();
    scattered.sort_by_key(|&row| rows[row][0]);
    let mut chains = Vec::<Vec<usize>>::new();
    // The chains, by the sources that their next row would have.
    let mut waiting = HashMap::<Vec<usize>, usize>::new();
    for row in scattered {
        let chain = waiting.remove(rows[row]).unwrap_or_else(|| {
            chains.push(Vec::new());
            chains.len() - 1
        });
        chains[chain].push(row);
        waiting.insert(rows[row].iter().map(|address| address + 1).collect(), chain);
    }
    chains.retain(|chain| chain.len() >= FEWEST_TRANSPOSED);
    chains
}
