//! Where each number of a window's graph is found.

use crate::{Constant, Tensor};
use std::borrow::Cow;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Origin {
    /// An address in the tables.
    At(u32),
    /// The bits of a constant.
    Number(u32),
}

/// A tensor of the graph, as the origin of each of its numbers.
pub type Origins = Tensor<Origin>;

impl Origin {
    pub fn at(address: usize) -> Self {
        Self::At(address as u32)
    }

    pub fn of(number: f64) -> Self {
        Self::Number((number as f32).to_bits())
    }

    pub fn address(self) -> Option<usize> {
        if let Self::At(address) = self { Some(address as usize) } else { None }
    }

    pub fn number(self) -> Option<f32> {
        if let Self::Number(bits) = self { Some(f32::from_bits(bits)) } else { None }
    }
}

/// The stretches of neighbouring addresses among `origins`.
pub fn runs(origins: &[Origin]) -> impl Iterator<Item = Range<usize>> {
    let follows = |a: &Origin, b: &Origin| a.address().is_some_and(|a| b.address() == Some(a + 1));
    origins.chunk_by(follows).filter_map(|run| run[0].address().map(|start| start..start + run.len()))
}

/// The numbers, if all of them are constants.
pub fn numbers(origins: &[Origin]) -> Option<Vec<f32>> {
    origins.iter().map(|origin| origin.number()).collect()
}

/// The length of the last axis.
pub fn row_len(x: &Origins) -> usize {
    x.shape.last().copied().unwrap_or(1)
}

/// The result of a node. A constant gets origins only where it mixes with the input, so weights never do.
#[derive(Clone)]
pub enum Lowered {
    Constant(Constant),
    Varying(Origins),
}

impl Lowered {
    pub fn origins(&self) -> Cow<'_, Origins> {
        match self {
            Self::Constant(constant) => {
                Cow::Owned(Tensor::from_fn(constant.shape(), |at| Origin::of(constant.get(at))))
            }
            Self::Varying(origins) => Cow::Borrowed(origins),
        }
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Constant(constant) => constant.shape(),
            Self::Varying(origins) => &origins.shape,
        }
    }

    /// `role` names the operand in the error.
    pub fn constant(&self, role: &str) -> Result<&Constant, String> {
        match self {
            Self::Constant(constant) => Ok(constant),
            Self::Varying(_) => Err(format!("expected {role} to be constant, but the input changes it")),
        }
    }
}
