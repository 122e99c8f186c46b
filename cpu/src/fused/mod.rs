//! The fused stage: elementwise formulas over a grid, with broadcasting, sums, and a state that changes in
//! place.
//!
//! The formulas come from the model, so they are interpreted. The grid is cut into tiles that fit the nearest
//! cache, and each instruction passes over one whole tile, which spreads the cost of choosing it over about a
//! hundred vectors. The state itself is read once and written once. A Mamba layer is three such passes:
//!
//! ```text
//! t = dt * B;    h = exp(dt * A) * h + t * x;    y += h * C
//! ```

mod code;
mod kernel;
mod steps;

pub use kernel::Fused;
