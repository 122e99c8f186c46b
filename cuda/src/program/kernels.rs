//! Strings the stages' statements together into the two kernels.

use super::stages::Code;
use super::text::{NAMES, Text};
use attick_models::Plan;
use attick_models::plan::{Kind, Span, Stage};

/// The packs that a thread may hold for later stages. Attention and exchanges need the rest of its registers.
const MAX_HELD_PACKS: usize = 24;
/// A stage is quicker than a load from L2, so fetching starts this many stages ahead.
const STAGES_AHEAD: usize = 2;

/// The source of both kernels, and the number of a burst's parts.
pub(super) fn write(plan: &Plan, code: &Code, blocks: usize, counts_cycles: bool) -> (String, u32) {
    let text = Text { counts_cycles, ..Text::default() };
    let mut writer = Writer { plan, code, text, fetched: 0, parts: 0 };
    writer.lines("KERNEL void resident(Arguments arguments) {");
    match &plan.window {
        Some(window) => super::window::write(plan, window, code, blocks, &mut writer.text),
        None => writer.resident(),
    }
    writer.lines("}\n\nKERNEL void burst(Arguments arguments) {");
    if plan.window.is_none() {
        writer.burst();
    }
    writer.lines("}");
    (writer.text.source, writer.parts)
}

struct Writer<'a> {
    plan: &'a Plan,
    code: &'a Code,
    text: Text,
    /// The stages before this one have their weights on the way.
    fetched: usize,
    parts: u32,
}

impl Writer<'_> {
    fn lines(&mut self, lines: &str) {
        self.text.lines(lines);
    }

    /// Lines for only those workers that run the stage.
    fn on_workers(&mut self, stage: &Stage, lines: &str) {
        match stage.workers {
            workers if workers < self.plan.workers => {
                self.lines(&format!("if (worker < {workers}) {{\n{lines}\n}}"))
            }
            _ => self.lines(lines),
        }
    }

    /// Fetches for the stages from `now` to `last`, as far as registers allow and up to the next exchange:
    /// the wait there is the best time to fetch for those after it.
    fn fetch(&mut self, now: usize, last: usize) {
        let packs =
            |index: usize| self.code.stages[index].product.as_ref().map_or(0, |product| product.packs);
        self.fetched = self.fetched.max(now);
        let mut held: usize = (now..self.fetched).map(packs).sum();
        while let Some(stage) = self.plan.stages.get(self.fetched).filter(|_| self.fetched <= last) {
            if let Some(product) = &self.code.stages[self.fetched].product {
                held += product.packs;
                if held > MAX_HELD_PACKS {
                    break;
                }
                self.lines(&product.declaration);
                self.on_workers(stage, &product.fetch);
                if stage.workers < self.plan.workers {
                    // Left undefined, its registers would count as live all round the loop, and spill.
                    self.lines(&format!("else {} = {{}};", product.name));
                }
            } else if matches!(stage.kind, Kind::Exchange(_)) {
                break;
            }
            self.fetched += 1;
        }
    }

    fn resident(&mut self) {
        self.text.open("Resident");
        self.lines("auto& row = tick.row;\nfor (;;) {");
        self.fetch(0, usize::MAX);
        self.lines("if (!tick.begin()) return;");
        self.lines(&self.code.turns.join("\n"));
        self.lines("block_sync();");
        for (index, (stage, code)) in self.plan.stages.iter().zip(&self.code.stages).enumerate() {
            self.text.stage(index);
            if let Kind::Exchange(exchange) = &stage.kind {
                let sizes = format!("<{}, {}>", stage.output.len, exchange.senders);
                self.lines(&format!("tick.team.send{sizes}({});", first(exchange.input)));
                self.fetch(index + 1, usize::MAX);
                self.lines(&format!("tick.team.receive{sizes}({});", code.run));
            } else {
                self.fetch(index, index + STAGES_AHEAD);
                self.on_workers(
                    stage,
                    format!("{}\n{}", code.whole(), code.store.as_deref().unwrap_or("")).trim_end(),
                );
            }
            self.lines("block_sync();");
        }
        self.text.answer(&format!("tick.answer({});", first(self.plan.output)));
        self.lines("}");
    }

    /// Ends a part, and with it a launch, so that what follows sees the work of every block.
    fn cut(&mut self) {
        self.lines(&format!("}} else if (arguments.part == {}) {{", self.parts));
        self.parts += 1;
    }

    fn burst(&mut self) {
        self.lines(&format!("Burst tick(arguments);\n{NAMES}\nauto& row = tick.row;"));
        self.lines("if (tick.index >= tick.rows) return;");
        self.lines(&self.code.turns.join("\n"));
        self.lines("block_sync();\nif (arguments.part == 0) {\ntick.begin();\nblock_sync();");
        self.parts = 1;
        let mut side = 0;
        for (index, (stage, code)) in self.plan.stages.iter().zip(&self.code.stages).enumerate() {
            self.lines(&format!("// Stage {index}"));
            let run = code.product.as_ref().map_or(code.run.clone(), |product| {
                [product.declaration.as_str(), &product.fetch, &code.whole()].join("\n")
            });
            match &stage.kind {
                Kind::Exchange(exchange) => {
                    let sizes = format!("<{}, {}>", stage.output.len, exchange.senders);
                    self.lines(&format!("tick.send{sizes}({side}, {});", first(exchange.input)));
                    self.cut();
                    self.lines(&format!("add_up{sizes}(tick.inbox({side}), {run});"));
                    side = 1 - side;
                }
                Kind::Rnn(_) => {
                    self.cut();
                    self.lines("if (tick.index > 0) return;");
                    self.on_workers(
                        stage,
                        &format!(
                            "for (; tick.index < tick.rows; tick.next_row()) {{\n{run}\nblock_sync();\n}}"
                        ),
                    );
                    self.cut();
                }
                _ => {
                    if let Some(store) = &code.store {
                        self.on_workers(stage, store);
                        self.cut();
                    }
                    self.on_workers(stage, &run);
                }
            }
            self.lines("block_sync();");
        }
        self.lines(&format!("tick.answer({});", first(self.plan.output)));
        self.cut();
        for (stage, code) in self.plan.stages.iter().zip(&self.code.stages) {
            code.rings.iter().for_each(|ring| self.on_workers(stage, &format!("{ring}.commit(tick.rows);")));
        }
        self.lines("}");
    }
}

fn first(span: Span) -> String {
    format!("row + {}", span.offset)
}
