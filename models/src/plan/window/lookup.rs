//! Picking along an axis of a window's tensor: by constant indices, or from an embedding by the input's.

use super::layout::Layout;
use super::origin::{Origin, Origins};
use super::tables::Tables;
use crate::plan::matrix::Matrix;
use crate::plan::stage::{General, Kind};
use crate::{Constant, Tensor};

/// An index outside the axis picks NaN.
pub fn pick(x: &Origins, axis: usize, indices: &Constant) -> Vec<Origin> {
    let entries = x.shape[axis];
    let missing = x.slice(axis, 0, 1, 1).map(|_| Origin::of(f64::NAN));
    let entry = |&index: &f64| if index > -1.0 { (index as usize).min(entries) } else { entries };
    Tensor::concat(&[x, &missing], axis).gather(axis, &indices.values().map(entry)).data
}

pub fn look_up(
    tables: &mut Tables,
    embedding: &Constant,
    axis: usize,
    indices: &Origins,
) -> Result<Vec<Origin>, String> {
    let shape = embedding.shape();
    let entries = shape[axis];
    let outer: usize = shape[..axis].iter().product();
    let inner: usize = shape[axis + 1..].iter().product();
    let by_entry = embedding.values().reshape([outer, entries, inner]).permute(&[1, 0, 2]);
    let by_entry = Constant::new(&by_entry.reshape([entries, outer * inner]), embedding.precision());
    let layout = Layout::by_rows(tables, &indices.data, 1);
    let indices = layout.operand(tables, &indices.data)?;
    let lookup = Kind::General(General::Lookup { indices, table: Matrix::whole(&by_entry) });
    let span = tables.compute(layout.rows(), outer * inner, lookup)?;
    let found = Tensor::new([layout.rows(), outer, inner], layout.resized(outer * inner).origins(span));
    Ok(found.permute(&[1, 0, 2]).data)
}
