//! A resting order, in 24 bytes.

use bytemuck::Zeroable;

use super::blocks::Link;
use crate::event::Side;

const SIGN_BIT: u32 = 63;

#[derive(Clone, Copy, Zeroable)]
pub(crate) struct Order {
    pub id: u64,
    pub price: i64,
    /// Negative for an ask, and 0 in an unused slot.
    pub signed_size: f64,
}

impl Order {
    pub const UNUSED: Self = Self { id: 0, price: 0, signed_size: 0.0 };

    /// `size` is above 0.
    #[inline]
    pub fn new(id: u64, side: Side, price: i64, size: f64) -> Self {
        Self { id, price, signed_size: f64::from_bits(size.to_bits() | (side as u64) << SIGN_BIT) }
    }

    #[inline]
    pub fn side(&self) -> Side {
        if self.signed_size.is_sign_negative() { Side::Ask } else { Side::Bid }
    }

    #[inline]
    pub fn size(&self) -> f64 {
        self.signed_size.abs()
    }

    #[inline]
    pub fn is_unused(&self) -> bool {
        self.signed_size.to_bits() == 0
    }
}

impl Link for Order {
    fn with_link(link: u32) -> Self {
        Self { id: link.into(), ..Self::UNUSED }
    }

    fn link(&self) -> u32 {
        self.id as u32
    }
}
