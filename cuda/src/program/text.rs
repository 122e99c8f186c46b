//! Generated source.

pub(super) const NAMES: &str = "const int worker = tick.worker;
const uint4* weights = arguments.weights;
const float* vectors = tick.vectors;
float *turns = shared_memory() + TURNS_AT, *spare = shared_memory() + SPARE_AT;";

/// Source that is indented by its braces.
#[derive(Default)]
pub(super) struct Text {
    pub source: String,
    pub depth: usize,
    pub counts_cycles: bool,
}

impl Text {
    pub fn lines(&mut self, lines: &str) {
        for line in lines.lines() {
            self.depth -= usize::from(line.starts_with('}'));
            self.source.extend(["  ".repeat(self.depth).as_str(), line, "\n"]);
            self.depth += usize::from(line.ends_with('{'));
        }
    }

    /// Starts the resident kernel in a frame, and declares what the stages' statements refer to but their row.
    pub fn open(&mut self, frame: &str) {
        self.lines(&format!("{frame} tick(arguments);\nif (!tick.open(arguments)) return;\n{NAMES}"));
    }

    /// Starts a stage of the resident kernel. Its part of the cycles comes after that of taking the order in.
    pub fn stage(&mut self, index: usize) {
        self.lines(&format!("// Stage {index}"));
        if self.counts_cycles {
            self.lines(&format!("mark_cycles({});", index + 1));
        }
    }

    /// Ends an order of the resident kernel with the statement that answers it.
    pub fn answer(&mut self, statement: &str) {
        match self.counts_cycles {
            true => self.lines(&format!(
                "mark_cycles(COUNTED_PARTS);\n{statement}\nadd_up_cycles(tick.lease.board);"
            )),
            false => self.lines(statement),
        }
    }
}
