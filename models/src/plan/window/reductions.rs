//! The operations of a window that combine many numbers with no weights: along each row, or across rows.

use super::elementwise::{binary, split_off_constant};
use super::layout::Layout;
use super::origin::{Origin, Origins, row_len, runs};
use super::tables::Tables;
use crate::Tensor;
use crate::graph::{Binary, Reduce};
use crate::plan::stage::{General, Kind, Norm, Span};

/// Up to this many members are combined one at a time where they lie, and more are first copied together.
const FEW_MEMBERS: usize = 4;

pub fn softmax(tables: &mut Tables, x: &Origins) -> Result<Vec<Origin>, String> {
    let width = row_len(x);
    // Adding one number to a whole row changes nothing.
    let is_even = |terms: &[f32]| terms.chunks(width).all(|row| row.iter().all(|&term| term == row[0]));
    let unshifted = split_off_constant(tables, x).filter(|(_, terms)| is_even(terms));
    let x = unshifted.as_ref().map_or(x, |(x, _)| x);
    along_rows(tables, x, width, |input| Kind::General(General::Softmax { input, group: width }))
}

pub fn norm(tables: &mut Tables, x: &Origins, centered: bool, epsilon: f64) -> Result<Vec<Origin>, String> {
    let group = row_len(x);
    along_rows(tables, x, group, |input| {
        Kind::Norm(Norm {
            input,
            group,
            centered,
            epsilon: epsilon as f32,
            gain: vec![1.0; group],
            shift: vec![0.0; group],
        })
    })
}

/// The members of a reduction are the slices of `x` along `axis`.
pub fn reduce(
    tables: &mut Tables,
    function: Reduce,
    x: &Origins,
    axis: usize,
) -> Result<Vec<Origin>, String> {
    let count = x.shape[axis];
    let others = || (0..x.shape.len()).filter(|&other| other != axis);
    let groups = x.permute(&others().chain([axis]).collect::<Vec<_>>());
    if count == 1 {
        return Ok(groups.data);
    }
    let is_run = runs(&groups.data[..count]).next().is_some_and(|run| run.len() == count);
    // A sum across the lanes of a vector for each few numbers costs more than copying them.
    if (is_run && count > FEW_MEMBERS) || groups.data.len() == count {
        let kind = |input| Kind::General(General::Reduce { function, input, group: count });
        return along_rows(tables, &groups, 1, kind);
    }
    let stacked = x.permute(&[axis].into_iter().chain(others()).collect::<Vec<_>>());
    let members: Vec<_> = (0..count).map(|index| stacked.slice(0, index, index + 1, 1)).collect();
    // The last member is the newest, where the axis runs through time.
    let newest = &members[count - 1];
    let mut layout = Layout::for_elements(tables, &[newest]);
    let (input, step) = match evenly_spaced(tables, &layout, &members) {
        Some(found) => found,
        None if count <= FEW_MEMBERS && are_whole_tables(tables, &members) => {
            return one_at_a_time(tables, function, members);
        }
        None => {
            layout = layout.joined(tables, &newest.data);
            let arranged = members.iter().flat_map(|member| layout.arrange(&member.data)).collect();
            let side_by_side =
                Tensor::new([count, layout.rows(), layout.width], arranged).permute(&[1, 0, 2]);
            (tables.operand(&side_by_side.data, count * layout.width)?, layout.width)
        }
    };
    let fold = Kind::General(General::Fold { function, input, count, step });
    Ok(layout.origins(tables.compute(layout.rows(), layout.width, fold)?))
}

fn along_rows(
    tables: &mut Tables,
    x: &Origins,
    outputs: usize,
    kind: impl FnOnce(Span) -> Kind,
) -> Result<Vec<Origin>, String> {
    let layout = Layout::by_rows(tables, &x.data, row_len(x));
    let input = layout.operand(tables, &x.data)?;
    Ok(layout.resized(outputs).origins(tables.compute(layout.rows(), outputs, kind(input))?))
}

/// A span over all of the members, and the step between them, if they lie evenly in one table.
fn evenly_spaced(tables: &Tables, layout: &Layout, members: &[Origins]) -> Option<(Span, usize)> {
    let find = |member: &Origins| tables.find(&layout.arrange(&member.data), layout.width);
    let spans: Vec<_> = members.iter().map(find).collect::<Option<_>>()?;
    let first = spans[0];
    let last = spans[spans.len() - 1];
    let step = spans[1].offset.checked_sub(first.offset)?;
    let is_even = spans.iter().enumerate().all(|(at, span)| *span == first.part(at * step, layout.width));
    (is_even && tables.owner(first.offset) == tables.owner(last.offset))
        .then(|| (first.part(0, last.range().end - first.offset), step))
}

fn are_whole_tables(tables: &Tables, members: &[Origins]) -> bool {
    members.iter().all(|member| {
        let table = member.data[0].address().map(|address| tables.at(address));
        table.is_some_and(|table| table.rows * table.span.len == member.data.len())
            && Layout::as_they_lie(tables, &member.data).is_some()
    })
}

/// The constants that were added to the members of a sum are added once, at the end.
fn one_at_a_time(
    tables: &mut Tables,
    function: Reduce,
    mut members: Vec<Origins>,
) -> Result<Vec<Origin>, String> {
    let count = members.len();
    let shape = members[0].shape.clone();
    let combine = match function {
        Reduce::Sum | Reduce::Mean => Binary::Add,
        Reduce::Max => Binary::Max,
        Reduce::Min => Binary::Min,
    };
    let split: Option<Vec<_>> = members.iter().map(|member| split_off_constant(tables, member)).collect();
    if let Some(split) = split.filter(|_| combine == Binary::Add) {
        let sum = |at: usize| Origin::of(split.iter().map(|(_, terms)| f64::from(terms[at])).sum());
        let constants = Tensor::from_fn(shape.clone(), sum);
        members = split.into_iter().map(|(member, _)| member).chain([constants]).collect();
    }
    let mut result = members.remove(0);
    for member in &members {
        result = binary(tables, combine, &result, member)?;
    }
    if function == Reduce::Mean {
        result = binary(tables, Binary::Div, &result, &Tensor::from_fn(shape, |_| Origin::of(count as f64)))?;
    }
    Ok(result.data)
}
