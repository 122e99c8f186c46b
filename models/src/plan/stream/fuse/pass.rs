//! The pass from start to end.

use super::chains::fuse_chains;
use super::parts::separate_pieces;
use super::rewriter::Rewriter;
use super::states::fuse_state;
use crate::plan::stream::values::{Rule, Values};

/// Leaves no [`Rule::State`] and no [`Rule::Next`]. A graph without state stays as it is.
pub fn fuse(values: &mut Values) {
    separate_pieces(values);
    let is_next = |&id: &usize| matches!(values.list[id].rule, Rule::Next { .. });
    let nexts: Vec<_> = (0..values.list.len()).filter(is_next).collect();
    if nexts.is_empty() {
        return;
    }
    let mut rewriter = Rewriter::new(values);
    for next in nexts {
        fuse_state(&mut rewriter, next);
    }
    rewriter.finish();

    let mut rewriter = Rewriter::new(values);
    fuse_chains(&mut rewriter);
    rewriter.finish();
}
