//! The statement of a step cell's fused arithmetic.
//!
//! A thread takes one lane of one group through all of its terms, so its sums stay in registers, and
//! neighbouring threads touch neighbouring numbers. Each formula becomes one line. `e = 0.9 * e + x` is, at
//! each point:
//!
//! ```text
//! const float f0 = tick.position ? memory.get(0 + point) : 0;
//! const float f1 = vectors[0];
//! const float f2 = rounded_product(f0, f1);
//! const float f3 = row[16 + lane];
//! const float f4 = f2 + f3;
//! memory.set(0 + point, f4);
//! ```

use attick_models::graph::Binary;
use attick_models::plan::{Formula, Fused, FusedOutput, Grid, Span, Strides};

use super::data::Data;
use super::expressions::{activated, binary, start};
use super::rings::RingNames;

pub(super) fn statement(fused: &Fused, output: Span, rings: &dyn RingNames, data: &mut Data) -> String {
    let Grid { groups, terms, lanes } = fused.grid;
    let output = start(output);
    let mut lines = vec![
        format!("each_in<SCOPE, {}>([&](int item) {{", groups * lanes),
        format!("const int group = item / {lanes};\nconst int lane = item % {lanes};"),
    ];
    lines.extend(
        fused.state.as_ref().map(|state| format!("const auto memory = {};", rings.memory(state.ring))),
    );
    let summed = || fused.outputs.iter().filter(|output| output.is_summed);
    lines.extend(summed().map(|sum| format!("float sum{} = 0;", sum.column)));
    lines.push(format!("#pragma unroll 4\nfor (int term = 0; term < {terms}; term++) {{"));
    lines.push(format!("const int point = (group * {terms} + term) * {lanes} + lane;"));
    for (index, formula) in fused.formulas.iter().enumerate() {
        lines.push(format!("const float f{index} = {};", expression(formula, fused, data)));
    }
    for (part, formula) in fused.state.iter().flat_map(|state| state.updates.iter().enumerate()) {
        lines.push(format!("memory.set({} + point, f{formula});", part * fused.grid.points()));
    }
    lines.extend(fused.outputs.iter().map(|&FusedOutput { formula, column, is_summed }| match is_summed {
        true => format!("sum{column} += f{formula};"),
        false => format!("({output})[{column} + point] = f{formula};"),
    }));
    lines.push("}".into());
    lines.extend(
        summed().map(|FusedOutput { column, .. }| format!("({output})[{column} + item] = sum{column};")),
    );
    lines.push("});".into());
    lines.join("\n")
}

fn expression(formula: &Formula, fused: &Fused, data: &mut Data) -> String {
    let index = |[group, term, lane]: &Strides| format!("group * {group} + term * {term} + lane * {lane}");
    match formula {
        Formula::Row { span, strides } => format!("({})[{}]", start(*span), index(strides)),
        Formula::Fixed { numbers, strides } => format!("{}[{}]", data.shared_vector(numbers), index(strides)),
        Formula::State { part } => {
            let points = fused.grid.points();
            let state = fused.state.as_ref().expect("a stage that reads a state has one");
            let first = match &state.first[part * points..][..points] {
                zeros if zeros.iter().all(|number| number.to_bits() == 0) => "0".into(),
                numbers => format!("{}[point]", data.shared_vector(numbers)),
            };
            format!("tick.position ? memory.get({} + point) : {first}", part * points)
        }
        Formula::Unary(function, operand) => activated(Some(*function), format!("f{operand}")),
        // A state carries an error on, so a product is rounded as PyTorch rounds it.
        Formula::Binary(Binary::Mul, [left, right]) => format!("rounded_product(f{left}, f{right})"),
        Formula::Binary(function, [left, right]) => {
            binary(*function, &format!("f{left}"), &format!("f{right}"))
        }
        Formula::Where([condition, chosen, other]) => format!("f{condition} != 0 ? f{chosen} : f{other}"),
    }
}
