//! What each stage's result depends on. Reach, warm-up and work ahead all follow from it.

use super::fused::Fused;
use super::stage::{General, Kind};

/// What a stage needs, beyond its weights, to make one row of its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependence {
    /// That row of its inputs alone. It takes rows of any streams at once, in any order.
    Row,
    /// Its inputs over the stream's last `ticks` ticks, counting the current one. It keeps them in rings.
    Recent {
        /// At least 1.
        ticks: usize,
    },
    /// Its own result for the row before, or that of its [loop](super::Plan::loops), and so all earlier rows.
    LastResult,
    /// Any row of the window.
    Window,
}

impl Dependence {
    /// The earlier ticks that the stage adds to a stream's reach. A result that never forgets has no such
    /// number, and adds none.
    pub const fn lookback(self) -> usize {
        match self {
            Self::Recent { ticks } => ticks - 1,
            Self::Row | Self::LastResult | Self::Window => 0,
        }
    }
}

impl Kind {
    /// The one place that says which stages have state. It names every kind, so a new one has to answer.
    pub fn dependence(&self) -> Dependence {
        match self {
            Self::Attention(attention) => Dependence::Recent { ticks: attention.band },
            Self::Conv(conv) => Dependence::Recent { ticks: (conv.taps - 1) * conv.dilation + 1 },
            Self::Rnn(_) | Self::Fused(Fused { state: Some(_), .. }) => Dependence::LastResult,
            Self::FullAttention(_) | Self::General(General::Matmul { .. } | General::Shift { .. }) => {
                Dependence::Window
            }
            Self::Linear(_)
            | Self::Norm(_)
            | Self::Elementwise(_)
            | Self::Fused(Fused { state: None, .. })
            | Self::Exchange(_)
            | Self::General(
                General::Gather { .. }
                | General::Lookup { .. }
                | General::Reduce { .. }
                | General::Softmax { .. }
                | General::Fold { .. },
            ) => Dependence::Row,
        }
    }
}
