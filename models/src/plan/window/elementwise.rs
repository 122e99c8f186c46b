//! The operations of a window that treat each element alike.

use super::layout::Layout;
use super::origin::{Origin, Origins, numbers};
use super::table::{Source, Table};
use super::tables::Tables;
use crate::Tensor;
use crate::graph::{Binary, Unary};
use crate::plan::program::ALIGN;
use crate::plan::stage::{Elementwise, General, Kind, Operand, Span};

/// A product over no more terms than this costs about as much as one pass over its result.
const FEW_TERMS: usize = ALIGN / 2;

pub fn unary(tables: &mut Tables, function: Unary, x: &Origins) -> Result<Origins, String> {
    apply(tables, [x], |tables, layout| {
        let input = layout.operand(tables, &x.data)?;
        compute(tables, layout, Elementwise::Unary { function, input })
    })
}

/// Takes operands of one shape.
pub fn binary(
    tables: &mut Tables,
    function: Binary,
    left: &Origins,
    right: &Origins,
) -> Result<Origins, String> {
    let factors = if function == Binary::Mul { numbers(&right.data) } else { None };
    apply(tables, [left, right], |tables, layout| {
        let left = layout.operand(tables, &left.data)?;
        if let Some(factors) = &factors {
            return scale(tables, left, layout.rows(), layout.arrange(factors));
        }
        let right = layout.operand(tables, &right.data)?;
        compute(tables, layout, of_rows(function, left, right))
    })
}

pub fn choose(tables: &mut Tables, operands: [&Origins; 3]) -> Result<Origins, String> {
    let [condition, chosen, otherwise] = operands;
    if let Some(known) = numbers(&condition.data) {
        let side = |at: usize| if known[at] != 0.0 { chosen } else { otherwise };
        return Ok(Tensor::from_fn(condition.shape.clone(), |at| side(at).data[at]));
    }
    apply(tables, operands, |tables, layout| {
        let mut operand = |x: &Origins| layout.operand(tables, &x.data).map(Operand::Row);
        let stage = Elementwise::Where {
            condition: operand(condition)?,
            chosen: operand(chosen)?,
            otherwise: operand(otherwise)?,
        };
        compute(tables, layout, stage)
    })
}

/// Turns each pair of columns of `[ticks, heads, width]` by its rate times the tick's place in the window.
pub fn rotate(tables: &mut Tables, x: &Origins, rates: &[f64]) -> Result<Origins, String> {
    let width = x.shape[2];
    let row_len = x.shape[1] * width;
    let angle = |at: usize| rates.get(at % width / 2).map(|rate| (at / row_len) as f64 * rate);
    let like_x = |origin: &dyn Fn(usize) -> Origin| Tensor::from_fn([x.shape[0], row_len], origin);
    let partner = |at: usize| x.data[at - at % width + ((at % width) ^ 1)];
    let partners = like_x(&|at| angle(at).map_or(Origin::of(0.0), |_| partner(at)));
    let cosines = like_x(&|at| Origin::of(angle(at).map_or(1.0, f64::cos)));
    let sines = like_x(&|at| Origin::of(angle(at).map_or(0.0, f64::sin) * [-1.0, 1.0][at % width % 2]));
    let kept = binary(tables, Binary::Mul, &like_x(&|at| x.data[at]), &cosines)?;
    let crossed = binary(tables, Binary::Mul, &partners, &sines)?;
    binary(tables, Binary::Add, &kept, &crossed)
}

/// Takes `x` apart into what it was before a constant was added to it, and that constant.
///
/// Only numbers that have been rounded already qualify. A constant that takes the level off a price has to
/// be added first, or the price's last digits are lost.
pub fn split_off_constant(tables: &Tables, x: &Origins) -> Option<(Origins, Vec<f32>)> {
    let table = tables.at(x.data[0].address()?);
    let (varying, constant) = with_constant(tables, table, Binary::Add)?;
    let split = |origin: &Origin| {
        let address = origin.address().filter(|&address| std::ptr::eq(tables.at(address), table))?;
        let (row, column) = table.place_of(address);
        let term = tables.fixed(constant.after(row).range())?[column];
        term.is_finite().then_some((Origin::at(varying.after(row).offset + column), term))
    };
    let (origins, terms) = x.data.iter().map(split).collect::<Option<_>>()?;
    Some((Tensor::new(x.shape.clone(), origins), terms))
}

/// Runs `stage` on each part of the operands, and puts the results together.
fn apply<const N: usize>(
    tables: &mut Tables,
    operands: [&Origins; N],
    stage: impl Fn(&mut Tables, &Layout) -> Result<Span, String>,
) -> Result<Origins, String> {
    let mut result = operands[0].clone();
    for layout in Layout::for_parts(tables, &operands) {
        layout.write_origins(stage(tables, &layout)?, &mut result.data);
    }
    Ok(result)
}

fn compute(tables: &mut Tables, layout: &Layout, stage: Elementwise) -> Result<Span, String> {
    tables.compute(layout.rows(), layout.width, Kind::Elementwise(stage))
}

pub fn of_rows(function: Binary, left: Span, right: Span) -> Elementwise {
    Elementwise::Binary { function, activation: None, left: Operand::Row(left), right: Operand::Row(right) }
}

/// `rows` rows of `x` times constant factors, applied as early as that saves a pass over them.
///
/// Two scalings become one, and a factor for each row of a wide product goes to its narrow left side. The
/// table that `x` names is then left with no reader, unless something else needs it.
fn scale(tables: &mut Tables, x: Span, rows: usize, mut factors: Vec<f32>) -> Result<Span, String> {
    let table = tables.at(x.offset);
    if table.is(x, rows) && factors.iter().all(|factor| factor.is_normal()) {
        if let Some((varying, constant)) = with_constant(tables, table, Binary::Mul) {
            let earlier = (0..rows).filter_map(|row| tables.fixed(constant.after(row).range())).flatten();
            let both: Vec<_> = factors.iter().zip(earlier).map(|(a, b)| a * b).collect();
            if both.iter().all(|factor| factor.is_normal()) {
                return scale(tables, varying, rows, both);
            }
        }
        if let Source::Computed(Kind::General(General::Matmul { left, right, group, skipped })) = table.source
            && left.len <= FEW_TERMS.min(x.len / 2)
            && factors.chunks(x.len).all(|row| row.iter().all(|&factor| factor == row[0]))
            && tables.at(left.offset).is_rounded
        {
            factors = factors.chunks(x.len).flat_map(|row| std::iter::repeat_n(row[0], left.len)).collect();
            let left = scale(tables, left, rows, factors)?;
            return tables.compute(
                rows,
                x.len,
                Kind::General(General::Matmul { left, right, group, skipped }),
            );
        }
    }
    let factors = tables.fix(&factors, x.len)?;
    tables.compute(rows, x.len, Kind::Elementwise(of_rows(Binary::Mul, x, factors)))
}

/// The two operands of a table that is `function` of rounded numbers and constants.
fn with_constant(tables: &Tables, table: &Table, wanted: Binary) -> Option<(Span, Span)> {
    match table.source {
        Source::Computed(Kind::Elementwise(Elementwise::Binary {
            function,
            left: Operand::Row(left),
            right: Operand::Row(right),
            ..
        })) if function == wanted && tables.fixed(right.range()).is_some() => {
            tables.at(left.offset).is_rounded.then_some((left, right))
        }
        _ => None,
    }
}
