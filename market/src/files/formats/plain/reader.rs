//! Plain tables with a header. A row is a book, a model's inputs, or one change to a level or an order.
//! Tardis's snapshots are such tables.

use super::books::Books;
use super::changes::Changes;
use super::direction::DirectionCheck;
use super::inputs::Inputs;
use super::totals::TotalsCheck;
use super::unread::UnreadColumns;
use crate::decode::error::Result;
use crate::files::opening::{Opener, Opening};
use crate::files::purpose::Purpose;
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;
use crate::files::stamp::Stamp;
use crate::files::symbol_column::SymbolColumn;
use crate::files::table::cursor::Table;
use crate::files::table::levels::LevelColumns;
use crate::files::table::times::TimeColumns;
use crate::files::table::uses::Uses;

pub const OPENER: Opener = Opener::Table { recognises: |_, _| true, open: open_plain };

const BOOK_COLUMNS: &str = "a known feed format, or a table with columns such as ask_price_1, ask_size_1, \
    bid_price_1 and bid_size_1, or side, price and size (--rename gives such names to others)";

enum Content {
    Books(Books),
    Inputs(Inputs),
    Changes(Changes),
}

struct Plain {
    table: Table,
    content: Content,
    symbols: SymbolColumn,
    times: TimeColumns,
    unread: UnreadColumns,
    totals: TotalsCheck,
    direction: DirectionCheck,
}

pub fn open_plain(mut table: Table, opening: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let purpose = opening.purpose;
    let mut uses = Uses::new(&table);
    let has_row = table.peek();
    // Inputs with no names are whatever the other columns leave, so they are found last.
    let named_content = Content::find(&table, purpose, &mut uses)?;
    let symbols = SymbolColumn::find_or_name(&table, &mut uses, opening.path, sink)?;
    let times = TimeColumns::find(&table, has_row, &mut uses)?;
    let mut content = match (named_content, purpose) {
        (Some(content), _) => content,
        (None, Purpose::Vectors { width, .. }) => {
            Content::Inputs(Inputs::unnamed(&table, *width, &mut uses, &mut sink.shared.input_names)?)
        }
        (None, Purpose::Features(recipe)) => {
            let first = &recipe.column_names()[0];
            return Err(table
                .header_error(format_args!("{BOOK_COLUMNS}, or with the model's inputs, such as {first}")));
        }
        (None, Purpose::Books) => return Err(table.header_error(BOOK_COLUMNS)),
    };
    let needs_time = matches!(purpose, Purpose::Features(recipe) if recipe.needs_time());
    if needs_time && times.is_empty() && !matches!(content, Content::Inputs(_)) {
        return Err(table
            .header_error("a time column, which the features need (name it with --rename 'THEIRS=time')"));
    }
    if let Content::Changes(changes) = &mut content {
        changes.start(times.has_time_of_day(), purpose.needs(), sink);
    }

    uses.explain(&table, content.row_kind(), &mut sink.output.account)?;
    if times.is_empty() {
        sink.output.account.note("no column of the table is known as its time, so every time is 0");
    }
    let unread = sink.carried.take::<UnreadColumns>().continued(&table, &uses, symbols.is_trusted());
    let totals = TotalsCheck::new(symbols.first_column());
    Ok(Box::new(Plain {
        table,
        content,
        symbols,
        times,
        unread,
        totals,
        direction: DirectionCheck::default(),
    }))
}

impl Content {
    /// What the columns' names make of a row.
    fn find(table: &Table, purpose: &Purpose, uses: &mut Uses) -> Result<Option<Self>> {
        if let Purpose::Vectors { names, .. } = purpose {
            let inputs = (!names.is_empty()).then(|| Inputs::named(table, names, None, uses));
            return Ok(inputs.transpose()?.map(Self::Inputs));
        }
        // A book wins: beside one, a column named `spread` is more likely its owner's than the recipe's.
        if let Some(levels) = LevelColumns::from_header(table)? {
            return Ok(Some(Self::Books(Books::new(
                table,
                levels.with_order_counts(table, purpose.needs()),
                uses,
            ))));
        }
        if let Some(changes) = Changes::find(table, uses)? {
            return Ok(Some(Self::Changes(changes)));
        }
        let Purpose::Features(recipe) = purpose else { return Ok(None) };
        let names = recipe.column_names();
        if !names.iter().any(|name| table.names.contains(name)) {
            return Ok(None);
        }
        Ok(Some(Self::Inputs(Inputs::named(table, &names, Some(recipe), uses)?)))
    }

    fn row_kind(&self) -> &'static str {
        match self {
            Self::Books(_) => "books",
            Self::Inputs(_) => "model inputs",
            Self::Changes(changes) => changes.row_kind(),
        }
    }
}

impl Reader for Plain {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if !self.table.advance()? {
            return Ok(false);
        }
        self.totals.check(&mut self.table)?;
        let table = &self.table;
        let Some(symbol) = self.symbols.slot(table, sink)? else { return Ok(true) };
        let time_ns = self.times.read(table)?;
        self.unread.check(table, symbol)?;
        self.direction.check(table, symbol, time_ns)?;
        match &mut self.content {
            Content::Inputs(inputs) => inputs.read(table, symbol, time_ns, sink)?,
            Content::Changes(changes) => changes.read(table, symbol, time_ns, sink)?,
            Content::Books(books) => {
                let start = sink.output.events.len();
                books.read(table, symbol, time_ns, &mut sink.output.events)?;
                let checked = self.unread.check_book(table, symbol, &sink.output.events[start..]);
                checked.inspect_err(|_| sink.output.events.truncate(start))?;
            }
        }
        Ok(true)
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        if !self.table.advance()? {
            return Ok(None);
        }
        // A damaged time is reported when its row is read, after the ticks before it.
        let time_ns = self.times.read(&self.table).ok().filter(|_| !self.times.is_empty());
        Ok(Some(Stamp::of_rows(time_ns, &[&self.table])))
    }

    fn is_drained(&self) -> bool {
        self.table.is_drained()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        self.unread.check_end(&self.table)?;
        self.direction.check_end(&self.table)?;
        self.table.note_possible_cut(&mut sink.output.account);
        sink.carried.put(&mut self.unread, self.table.name());
        match &mut self.content {
            Content::Books(books) => books.finish(&mut sink.output.account),
            Content::Changes(changes) => changes.finish(&self.table, sink),
            Content::Inputs(_) => {}
        }
        Ok(())
    }

    fn levels(&self) -> Option<usize> {
        if let Content::Books(books) = &self.content { Some(books.levels()) } else { None }
    }

    fn gives(&self) -> Gives {
        match &self.content {
            Content::Books(books) => Gives::Books(books.contents()),
            Content::Changes(changes) => Gives::Books(changes.contents()),
            Content::Inputs(_) => Gives::Rows,
        }
    }
}
