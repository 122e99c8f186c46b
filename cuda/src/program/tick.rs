//! The resident kernel of a stream plan: work ahead, the wait for a request, and the tick.

use std::ops::Range;

use attick_models::plan::{Kind, Span};

use super::data::Packed;
use super::expressions::{activated, is_aligned, literal, number, start};
use super::fuse::Group;
use super::loops::Loop;
use super::prefetch::{self, PRODUCT, Statement, Wait};
use super::scratch::Scratch;
use super::statements::{self, Writer};
use super::steps::{Attend, Exchange, Op, Product, Step, Steps, buffer_of};
use super::text::{Text, on_workers, varying};
use crate::team::Blocks;

/// What each step has put among the data.
pub(super) enum Prepared {
    Statement(String),
    Product(Packed),
    /// Attention's bias by age.
    Bias(String),
    Nothing,
}

/// Packs each step's weights and lists, in the steps' order, so that those of like layers lie evenly.
pub(super) fn prepare<'a>(
    steps: &Steps,
    groups: impl Iterator<Item = &'a Group>,
    writer: &mut Writer,
) -> Vec<Prepared> {
    let mut products = vec![None; steps.list.len()];
    groups.for_each(|group| products[group.main] = group.layout.map(|layout| (layout, group.before)));
    let prepare = |(step, grouped): (&Step, Option<(_, Option<usize>)>)| match (&step.op, grouped) {
        (Op::Product(product), Some((layout, before))) => {
            let norm = before.and_then(|before| match &steps.list[before].op {
                Op::Plain(Kind::Norm(norm)) => Some(norm),
                _ => None,
            });
            Prepared::Product(writer.data.product(product, layout, norm))
        }
        (Op::Attend(attend), _) => Prepared::Bias(writer.bias_by_age(attend)),
        (op, _) => writer.statement(op, step.output).map_or(Prepared::Nothing, Prepared::Statement),
    };
    steps.list.iter().zip(products).map(prepare).collect()
}

pub(super) struct TickWriter<'a> {
    pub steps: &'a Steps,
    pub prepared: &'a [Prepared],
    pub writer: &'a Writer<'a>,
    pub blocks: Blocks,
}

impl TickWriter<'_> {
    pub fn statements(&self, groups: &[Group]) -> Vec<Statement> {
        let readers = self.steps.readers();
        groups.iter().map(|group| self.statement(group, &readers)).collect()
    }

    fn statement(&self, group: &Group, readers: &[usize]) -> Statement {
        let step = &self.steps.list[group.main];
        let plain = |code: String| Statement {
            code: on_workers(step.workers, self.blocks.count, &code),
            ..Statement::default()
        };
        match (&step.op, &self.prepared[group.main]) {
            (_, Prepared::Statement(code)) => plain(code.clone()),
            (Op::Product(product), Prepared::Product(packed)) => {
                self.product(group, product, packed, readers)
            }
            (Op::Attend(attend), Prepared::Bias(bias)) => {
                let call = self.attend(attend, step.output, bias);
                if attend.heads.sharers == 1 {
                    return plain(call + "WholeHeads{});");
                }
                let code = format!("{call}shared_head<{}>(tick.link, [&] {{", attend.heads.sharers);
                let wait = Wait { code: "}));\ntick.link.score_exchanges++;".into(), is_exchange: false };
                Statement { code, wait: Some(wait), ..Statement::default() }
            }
            (&Op::Merge { softmaxes, heads }, _) => plain(format!(
                "{}.merge<SCOPE>({});",
                statements::softmaxes(heads, softmaxes),
                start(step.output)
            )),
            (Op::Exchange(exchange), _) => {
                let send = |own: &str| {
                    format!("{own}.send_each([&](int i) {{ return {}; }});", number(exchange.input))
                };
                self.exchange(exchange, step.output, send)
            }
            _ => unreachable!("`prepare` has given every other step its statement"),
        }
    }

    fn attend(&self, attend: &Attend, output: Span, bias: &str) -> String {
        let heads = attend.heads;
        let [keys, values] = [heads.key_ring, heads.value_ring].map(|ring| self.writer.rings.ring(ring));
        let sources = format!("{}, {keys}, {values}", statements::own_queries(attend));
        statements::attend(attend, &statements::softmaxes(heads, output), &sources, bias)
    }

    /// `send` makes the senders' code from the expression for the exchange.
    fn exchange(&self, exchange: &Exchange, output: Span, send: impl Fn(&str) -> String) -> Statement {
        let [sizes, receiving] = statements::exchange_arguments(exchange, output);
        let own = format!("Exchange<{sizes}>{{tick.link}}");
        let mut code = on_workers(exchange.senders, self.blocks.count, &send(&own));
        if exchange.senders < self.blocks.count {
            code += &format!("\nelse {own}.send_nothing();");
        }
        let wait = Wait { code: format!("{own}.receive({receiving});"), is_exchange: true };
        Statement { code, wait: Some(wait), ..Statement::default() }
    }

    fn product(&self, group: &Group, product: &Product, packed: &Packed, readers: &[usize]) -> Statement {
        let step = &self.steps.list[group.main];
        let layout = packed.layout;
        let mut variable_type = format!("Linear<{layout}>");
        // The bias and its like take about one more.
        let mut packs = layout.load_packs() + 1;
        let input = match group.before.map(|before| &self.steps.list[before]) {
            Some(Step { op: Op::Plain(Kind::Norm(norm)), output, .. }) => {
                let keeps_norm = readers[buffer_of(*output)] > 1;
                variable_type = format!("NormedLinear<{layout}, {}, {keeps_norm}>", norm.centered);
                packs += layout.quads();
                format!("{}, {}, {}", start(norm.input), literal(norm.epsilon), start(*output))
            }
            Some(&Step { op: Op::Merge { softmaxes, heads }, .. }) => statements::softmaxes(heads, softmaxes),
            _ => quads(product.input),
        };
        let run = |finish: &str| run_product(PRODUCT, &input, product, finish);
        let on_own = |code: String| Statement {
            code: on_workers(step.workers, self.blocks.count, &code),
            ..Statement::default()
        };
        let statement = match group.after.map(|after| &self.steps.list[after]) {
            Some(Step { op: Op::Exchange(exchange), output, .. }) => {
                self.exchange(exchange, *output, |own| run(&format!("{own}.send(sums);")))
            }
            Some(Step { op: Op::Store(store), output, .. }) => {
                let sizes = format!("{}, {}", store.heads.count, store.rotations.is_some());
                let rings = self.writer.stored_with(store);
                on_own(run(&format!("rotate_and_store<{sizes}>(sums, {rings}, {});", start(*output))))
            }
            _ => on_own(run(&format!("sums.store({});", start(step.output)))),
        };
        Statement {
            product: variable_type,
            fetch: format!("{PRODUCT}.fetch({});", packed.addresses),
            packs,
            ..statement
        }
    }

    /// Gives the statements their places in scratch, and the barriers that those call for.
    pub fn finish(&self, groups: &[Group], statements: &mut [Statement], scratch: &Scratch) {
        for statement in statements.iter_mut() {
            statement.code = scratch.fill_in(&statement.code);
            statement.wait.iter_mut().for_each(|wait| wait.code = scratch.fill_in(&wait.code));
        }
        let mut barriers = self.barriers(groups, statements, scratch);
        // A barrier more does no harm, and keeps the layers alike.
        if let Some(layers) = Loop::find(&statements.iter().map(Statement::text).collect::<Vec<_>>()) {
            for first in layers.body() {
                let alike = (first..layers.end).step_by(layers.period);
                let is_needed = alike.clone().any(|index| barriers[index]);
                alike.for_each(|index| barriers[index] = is_needed);
            }
        }
        for (statement, _) in statements.iter_mut().zip(barriers).filter(|(_, is_needed)| *is_needed) {
            statement.opening = "block_sync();".into();
        }
    }

    /// Whether each statement has to wait for the whole block: because it touches what another thread may
    /// still be writing, or writes what one may still be reading, or sends. See link.cuh for the last.
    fn barriers(&self, groups: &[Group], statements: &[Statement], scratch: &Scratch) -> Vec<bool> {
        let overlap = |own: &[Range<usize>], others: &[Range<usize>]| {
            own.iter().any(|own| others.iter().any(|other| own.start < other.end && other.start < own.end))
        };
        let mut read = Vec::new();
        let mut written = Vec::new();
        let mut may_send = false;
        let needs_barrier = |(group, statement): (&Group, &Statement)| {
            let steps = || group.steps().map(|index| &self.steps.list[index]);
            let reads: Vec<_> =
                steps().flat_map(|step| step.op.inputs()).map(|span| scratch.range(span)).collect();
            // Each state counts as one more number of scratch.
            let states = steps().filter_map(|step| step.op.cell_state()).map(|ring| scratch.len + ring);
            let writes: Vec<_> =
                steps().map(|step| scratch.range(step.output)).chain(states.map(|at| at..at + 1)).collect();
            let sends = statement.wait.is_some();
            let is_needed = overlap(&reads, &written)
                || overlap(&writes, &written)
                || overlap(&writes, &read)
                || (sends && !may_send);
            if is_needed {
                read.clear();
                written.clear();
            }
            read.extend(reads);
            written.extend(writes);
            may_send = (may_send || is_needed) && !sends;
            is_needed
        };
        groups.iter().zip(statements).map(needs_barrier).collect()
    }
}

/// What `Linear::run` takes for a span.
pub(super) fn quads(span: Span) -> String {
    format!("Quads<{}, {}>{{{}}}", span.len, is_aligned(&[span], &[]), start(span))
}

/// The call of a variable's `run`, in which `finish` takes the activated `sums`.
pub(super) fn run_product(variable: &str, input: &str, product: &Product, finish: &str) -> String {
    let activation = match product.activation {
        Some(_) => format!("sums.value = {};\n", activated(product.activation, "sums.value".into())),
        None => String::new(),
    };
    let residual = statements::residual(product.residual);
    format!("{variable}.run({input}, {residual}, [&](auto sums) {{\n{activation}{finish}\n}});")
}

/// What the statements of a resident kernel refer to, but for their row.
pub(super) const NAMES: &str = "if (!tick.open(arguments)) return;
constexpr int SCOPE = THREADS;
const int worker = tick.worker;
const uint4* const weights = arguments.weights;
const float* const vectors = tick.vectors;";

/// With `counts_cycles`, each of the tick's statements is a part of the count, after that of taking it in.
pub(super) fn write(
    ahead: &[Statement],
    tick: &mut [Statement],
    answer_at: usize,
    blocks: Blocks,
    counts_cycles: bool,
    text: &mut Text,
) {
    if counts_cycles {
        for (statement, part) in tick.iter_mut().zip(1..) {
            statement.opening += &format!("\nmark_cycles({});", varying(part));
        }
    }
    text.lines(&format!("Resident tick(arguments);\n{NAMES}\nfloat* const row = tick.row;\nfor (;;) {{"));
    if !ahead.is_empty() {
        text.lines("if (tick.is_expecting) {");
        prefetch::write(ahead, "ahead", "", blocks, text);
        text.lines("block_sync();\n}");
    }
    prefetch::write(tick, "product", &format!("if (tick.begin<{}>()) {{", !ahead.is_empty()), blocks, text);
    text.lines(&format!("block_sync();\nmark_cycles(COUNTED_PARTS);\ntick.answer(row + {answer_at});"));
    text.lines("add_up_cycles(tick.lease.board);");
    if blocks.count > 1 && !tick.iter().flat_map(|statement| &statement.wait).any(|wait| wait.is_exchange) {
        // Every request needs a meeting, or the first block could overwrite it with the next.
        text.lines("tick.link.meet();");
    }
    text.lines(
        "tick.end();
} else if (tick.command == COMMAND_LEAVE) {
return tick.leave();
} else if (tick.command != COMMAND_TICK) {
if (tick.command == COMMAND_BATCH) run_batch(arguments, Backlog(arguments, tick));
if (tick.command == COMMAND_COPY) tick.copy_slot();
tick.flush();
}
}",
    );
}
