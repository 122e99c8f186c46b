//! Rotary positions: each pair of a head's columns turns by an angle that grows with the position.
//!
//! Every lane computes `x * cos + partner * sin`, where the first of a pair has its angle negated. A lane
//! that does not turn has an angle of 0 and no partner.

use super::frame::vectors;
use super::memory::{Packed, Packer};
use super::simd::{ALL_BITS, Target};
use rten_vecmath::{Cos, Sin};
use std::cell::Cell;
use std::io;

/// For each lane, until heads and vectors line up again: its turn a tick, and where its partner is.
pub struct Rope {
    steps: Packed<u64>,
    partner_follows: Packed<f32>,
    partner_precedes: Packed<f32>,
    /// Whether no pair straddles two vectors.
    is_aligned: bool,
}

/// `(from, to, len, scale)`, where `from` starts one number before the heads.
pub type Part<'a> = (&'a [Cell<f32>], &'a [Cell<f32>], usize, f32);

impl Rope {
    pub fn new<T: Target>(
        packer: &mut Packer,
        steps: &[u64],
        head_width: usize,
        len: usize,
    ) -> io::Result<Self> {
        let period = (1..)
            .map(|count| count * T::LANES)
            .find(|lanes| lanes % head_width == 0 || *lanes >= len)
            .expect("len is finite");
        let columns = || (0..period).map(|lane| lane % head_width);
        let mask = |side| {
            columns()
                .map(|column| if column / 2 < steps.len() && column % 2 == side { ALL_BITS } else { 0.0 })
                .collect::<Vec<_>>()
        };
        let step = |column: usize| {
            steps
                .get(column / 2)
                .map_or(0, |&step| if column.is_multiple_of(2) { step.wrapping_neg() } else { step })
        };
        Ok(Self {
            steps: packer.pack_with(period, |to| {
                to.iter_mut().zip(columns()).for_each(|(to, column)| *to = step(column))
            })?,
            partner_follows: packer.pack(&mask(0))?,
            partner_precedes: packer.pack(&mask(1))?,
            is_aligned: head_width.is_multiple_of(2),
        })
    }

    /// The numbers that [`Self::find_angles`] writes.
    pub fn angles_len(&self) -> usize {
        2 * self.steps.len()
    }

    /// Writes the cosine of each lane's angle at `position`, and then each sine.
    #[inline(always)]
    pub fn find_angles<T: Target>(&self, target: T, position: u64, angles: &[Cell<f32>]) {
        const RADIANS_PER_UNIT: f32 = std::f32::consts::TAU / (1u64 << 32) as f32;
        for first in vectors::<T>(self.steps.len()) {
            let steps = &self.steps[first..][..T::LANES];
            let phase = target.lanes(|lane| (position.wrapping_mul(steps[lane]) >> 32) as i32 as f32);
            let angle = phase * target.splat(RADIANS_PER_UNIT);
            angle.apply(Cos::new()).store(angles, first);
            angle.apply(Sin::new()).store(angles, self.steps.len() + first);
        }
    }

    #[inline(always)]
    pub fn turn<T: Target>(&self, target: T, angles: &[Cell<f32>], parts: &[Part; 2]) {
        for first in vectors::<T>(self.steps.len()) {
            let cos = target.load(angles, first);
            let sin = target.load(angles, self.steps.len() + first);
            let follows = target.load(&self.partner_follows, first);
            let precedes = target.load(&self.partner_precedes, first);
            for &(from, to, len, scale) in parts {
                let cos = cos * target.splat(scale);
                let sin = sin * target.splat(scale);
                let mut at = first;
                while at < len {
                    let from = &from[at..][..T::LANES + 2];
                    let x = target.load(from, 1);
                    // A load across two recent stores has to wait for both to reach the cache.
                    let (next, previous) = if self.is_aligned {
                        (x.swap::<1>(), x.swap::<1>())
                    } else {
                        (target.load(from, 2), target.load(from, 0))
                    };
                    ((follows & next) | (precedes & previous)).mul_add(sin, x * cos).store(to, at);
                    at += self.steps.len();
                }
            }
        }
    }
}
