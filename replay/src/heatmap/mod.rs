//! `attick inspect --heatmap`: what each head attends to on a feed.

mod attention;
mod svg;

pub use attention::{Drawn, Heatmap};
