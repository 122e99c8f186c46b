//! A table of a model's ready inputs.

use foldhash::HashMap;

use crate::decode::error::{FeedError, Result};
use crate::features::Recipe;
use crate::files::row::Row;
use crate::files::sink::Sink;
use crate::files::table::cells::TRUTH_WORDS;
use crate::files::table::cursor::Table;
use crate::files::table::heading::normalise;
use crate::files::table::names::{self, DATE, INDEX, RECIPE, RESET, STATUS, SYMBOL, TIME, VENUE};
use crate::files::table::uses::Uses;
use crate::status::Status;

/// A note names this many inputs.
const INPUTS_SHOWN: usize = 8;

pub struct Inputs {
    columns: Vec<usize>,
    marks: Option<Marks>,
    values: Vec<f32>,
}

/// The columns that `attick features` writes after the inputs.
struct Marks {
    status: Option<usize>,
    reset: Option<usize>,
    recipe: usize,
    /// What the last of them must hold, if the model has a recipe.
    fingerprint: Option<String>,
}

impl Inputs {
    /// The columns that have the names of the model's inputs.
    pub fn named(table: &Table, names: &[String], recipe: Option<&Recipe>, uses: &mut Uses) -> Result<Self> {
        let columns = match_names(table, names, "the model's input")?;
        take(table, &columns, uses)?;
        Ok(Self { columns, marks: Marks::find(table, recipe, uses), values: Vec::new() })
    }

    /// All columns that mean nothing else, for a model whose inputs have no names. The feed's first such
    /// table gives them names, which are kept in `first_names` for the tables after it.
    pub fn unnamed(
        table: &Table,
        width: usize,
        uses: &mut Uses,
        first_names: &mut Vec<String>,
    ) -> Result<Self> {
        let marks = Marks::find(table, None, uses);
        let is_input = |&column: &usize| {
            let heading = &table.headings[column];
            let is_known =
                [TIME, DATE, SYMBOL, VENUE, INDEX].iter().any(|known| names::is_among(heading.name(), known));
            // A folder does not say where among the inputs its column stood.
            !is_known && !heading.is_passed_over() && !table.is_from_folder(column)
        };
        let mut columns: Vec<_> = uses.free().filter(is_input).collect();
        if columns.len() != width {
            return Err(table.header_error(format_args!(
                "{width} input columns besides time and symbol, not {} (--rename 'NAME=' passes over one)",
                columns.len()
            )));
        }
        let own_names: Vec<_> =
            columns.iter().map(|&column| table.headings[column].name().to_owned()).collect();
        if first_names.is_empty() {
            *first_names = own_names;
        } else if *first_names != own_names {
            columns = match_names(table, first_names, "the first file's input")?;
        }
        take(table, &columns, uses)?;
        Ok(Self { columns, marks, values: Vec::new() })
    }

    #[inline]
    pub fn read(&mut self, table: &Table, symbol: u32, time_ns: i64, sink: &mut Sink) -> Result<()> {
        self.values.clear();
        for &column in &self.columns {
            self.values.push(table.input(column)?);
        }
        let mut row = Row::ready(symbol, time_ns, &self.values);
        if let Some(marks) = &self.marks {
            marks.read(table, &mut row)?;
        }
        sink.push_row(row);
        Ok(())
    }
}

impl Marks {
    /// Without a `recipe` column beside them, `status` and `reset` may mean anything.
    fn find(table: &Table, recipe: Option<&Recipe>, uses: &mut Uses) -> Option<Self> {
        let recipe_column = uses.take_known(table, RECIPE)?;
        Some(Self {
            status: uses.take_known(table, STATUS),
            reset: uses.take_known(table, RESET),
            recipe: recipe_column,
            fingerprint: recipe.map(Recipe::fingerprint),
        })
    }

    fn read(&self, table: &Table, row: &mut Row<'_>) -> Result<()> {
        if let Some(wanted) = &self.fingerprint
            && !table.text(self.recipe).eq_ignore_ascii_case(wanted.as_bytes())
        {
            let expected =
                format!("rows made by the model's recipe and scaling, {wanted}, and not by another");
            return Err(table.cell_error(self.recipe, expected));
        }
        if let Some(column) = self.status {
            row.status =
                table.word(column, &[Status::Ok, Status::Partial].map(|status| (status.name(), status)))?;
        }
        if let Some(column) = self.reset {
            row.reset_model = table.word(column, TRUTH_WORDS)?;
        }
        Ok(())
    }
}

fn take(table: &Table, columns: &[usize], uses: &mut Uses) -> Result<()> {
    let meanings = (1..=INPUTS_SHOWN).map(|number| format!("input {number}"));
    uses.take_series(columns.iter().copied(), meanings);
    columns.iter().try_for_each(|&column| table.refuse_raw_bytes(column))
}

/// The one column of each name. Letter case counts only where it tells two names apart.
fn match_names(table: &Table, names: &[String], what: &str) -> Result<Vec<usize>> {
    let mut columns_by_name = HashMap::<_, Vec<_>>::default();
    for (column, name) in table.names.iter().enumerate() {
        columns_by_name.entry(name.as_str()).or_default().push(column);
    }
    let mut name_counts = HashMap::<_, usize>::default();
    names.iter().for_each(|name| *name_counts.entry(normalise(name)).or_default() += 1);

    let column_of = |name: &String| {
        let plain_name = normalise(name);
        let mut columns = columns_by_name.get(plain_name.as_str()).cloned().unwrap_or_default();
        if columns.len() > 1 || name_counts[&plain_name] > 1 {
            columns.retain(|&column| table.headings[column].name() == name);
        }
        match columns[..] {
            [column] => Ok(column),
            [] => {
                Err(table.header_error(format_args!("a column for {what} {name:?} (name it with --rename)")))
            }
            _ => Err(FeedError::new(
                table.name(),
                format_args!("expected one column for {what} {name:?}, found {}", columns.len()),
            )),
        }
    };
    names.iter().map(column_of).collect()
}

impl Recipe {
    /// A short name that changes with anything in the recipe, scaling included, to store beside its rows. It
    /// starts with a letter, so that no spreadsheet takes it for a number.
    pub fn fingerprint(&self) -> String {
        format!("r{:016x}", xxhash_rust::xxh3::xxh3_64(self.to_json().as_bytes()))
    }
}
