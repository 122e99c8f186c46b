//! Tables in memory, read by the rules of those in files.

use std::ops::Range;
use std::sync::Arc;

use attick_market::{
    Cells, ColumnType, Feed, FeedError, FeedOptions, MemoryTable, Progress, Purpose, Recipe,
};
use rand::{Rng, SeedableRng};

use crate::support::{Seen, replay_files};

/// Each column's name, type and cells. A number with an `e` is pushed as a float64, and any other with a
/// point as a float32.
pub struct Frame(pub Vec<(&'static str, ColumnType, Vec<String>)>);

impl MemoryTable for Frame {
    fn name(&self) -> &str {
        "frame"
    }

    fn columns(&self) -> Vec<(String, ColumnType)> {
        self.0.iter().map(|&(name, kind, _)| (name.into(), kind)).collect()
    }

    fn rows(&self) -> usize {
        self.0[0].2.len()
    }

    fn read(&self, column: usize, rows: Range<usize>, cells: &mut Cells) {
        let (_, kind, texts) = &self.0[column];
        for text in texts.iter().take(rows.end).skip(rows.start) {
            match kind {
                ColumnType::Nested => panic!("a nested column was read"),
                _ if text.is_empty() => cells.push_null(),
                ColumnType::Text | ColumnType::RawBytes => cells.push_text(text.as_bytes()),
                _ if text.contains('e') => cells.push_double(text.parse().unwrap()),
                _ if text.contains('.') => cells.push_single(text.parse().unwrap()),
                _ => cells.push_integer(text.parse().unwrap()),
            }
        }
    }
}

const ROWS: usize = 700;

fn books() -> Frame {
    let column = |cell: fn(usize) -> String| (0..ROWS).map(cell).collect();
    Frame(vec![
        (
            "timestamp",
            ColumnType::Times { unit_ns: 1_000_000 },
            column(|row| (1_700_000_000_000 + row).to_string()),
        ),
        ("Geld", ColumnType::Numbers, column(|row| if row == 300 { String::new() } else { "585.33".into() })),
        (
            "bid_size",
            ColumnType::Numbers,
            column(|row| if row == 300 { String::new() } else { (row + 1).to_string() }),
        ),
        ("ask", ColumnType::Text, column(|_| "58534e-2".into())),
        ("ask_size", ColumnType::Numbers, column(|_| "0.5".into())),
    ])
}

fn renaming() -> FeedOptions {
    FeedOptions { renames: vec![("Geld".into(), "bid".into())], ..FeedOptions::default() }
}

fn ticks_of(frame: Frame) -> Result<(Vec<Seen>, Feed), FeedError> {
    let mut feed = Feed::of_table(Arc::new(frame), renaming())?;
    let mut ticks = Vec::new();
    feed.for_each_tick(|symbol, tick| {
        ticks.push(Seen::new(symbol, tick, 10));
        Ok::<_, FeedError>(())
    })?;
    Ok((ticks, feed))
}

#[test]
fn a_table_in_memory_gives_the_ticks_of_the_same_table_as_csv() {
    let mut frame = books();
    let line =
        |row: usize| frame.0.iter().map(|(.., cells)| &*cells[row]).collect::<Vec<_>>().join(",") + "\n";
    let text = "timestamp,bid,bid_size,ask,ask_size\n".to_owned() + &(0..ROWS).map(line).collect::<String>();
    frame.0.insert(1, ("tags", ColumnType::Nested, Vec::new()));
    let (ticks, feed) = ticks_of(frame).unwrap();
    let expected = replay_files(&[("frame.csv", text)]).ticks();
    assert!(ticks.len() == ROWS && ticks == expected);
    assert_eq!(ticks[0].bids, [(585_330_000_000, 1.0)]);
    assert_eq!(feed.progress(), Progress { done: ROWS as u64, total: Some(ROWS as u64) });
    assert!(feed.account().lines().contains(&"columns passed over: \"tags\"".into()));
}

#[test]
fn a_bad_cell_a_short_column_and_a_table_with_no_rows_are_refused() {
    let refusal = |change: fn(&mut Frame)| {
        let mut frame = books();
        change(&mut frame);
        ticks_of(frame).err().unwrap().to_string()
    };
    assert_eq!(
        refusal(|frame| frame.0[3].2[400] = "x".into()),
        "frame: row 401, column 4 (ask): expected a number, found \"x\""
    );
    assert!(refusal(|frame| frame.0[4].2.truncate(600)).contains("each row in the column \"ask_size\""));
    assert!(refusal(|frame| frame.0[3].1 = ColumnType::RawBytes).contains("found raw bytes"));
    assert!(refusal(|frame| frame.0[0].2.clear()).contains("expected at least one tick"));
}

#[test]
fn float64_levels_are_read_or_refused_as_their_text_is() {
    let names = ["ask_1", "ask_size_1", "bid_1", "bid_size_1", "ask_2", "ask_size_2", "bid_2", "bid_size_2"];
    let sound = ["0.29e0", "1.5e0", "-37.63e0", "7", "150000.01e0", "2e0", "-38e0", "1e-8"];
    let odd = ["", "0e0", "-1e0", "0.29e0", "1234567.25e0", "585.3299999999999e0", "1.2e-9", "1e30"];
    let mut refused = 0;
    for (column, cell) in (0..names.len()).flat_map(|column| odd.map(|cell| (column, cell))) {
        let mut row = sound;
        row[column] = cell;
        let frame = Frame(
            names
                .iter()
                .zip(row)
                .map(|(&name, cell)| (name, ColumnType::Numbers, vec![cell.into()]))
                .collect(),
        );
        let text = replay_files(&[("frame.csv", format!("{}\n{}\n", names.join(","), row.join(",")))]);
        let mut ticks = Vec::new();
        let end =
            Feed::of_table(Arc::new(frame), FeedOptions::default()).unwrap().for_each_tick(|symbol, tick| {
                ticks.push(Seen::new(symbol, tick, 10));
                Ok::<_, FeedError>(())
            });
        assert_eq!((end.is_ok(), ticks), (text.end.is_ok(), text.ticks), "{row:?}");
        refused += usize::from(end.is_err());
    }
    assert!((10..50).contains(&refused), "{refused} refused");
}

fn open_for(recipe: &str) -> Result<Feed, FeedError> {
    let purpose = Purpose::Features(Recipe::from_json(recipe).unwrap());
    Feed::of_table(Arc::new(books()), FeedOptions { purpose, ..renaming() })
}

#[test]
fn a_table_that_is_too_shallow_is_refused_by_its_name() {
    let refusal = open_for(r#"{"levels": 2}"#).err().unwrap().to_string();
    assert!(refusal.starts_with("frame: expected the 2 levels"), "{refusal}");
}

#[test]
fn the_account_tells_of_the_columns_that_any_feed_leaves_at_zero() {
    let account = |columns: &str| {
        let recipe = format!(r#"{{"levels": 1, "columns": [{columns}], "any_feed": true}}"#);
        open_for(&recipe).unwrap().account().to_string()
    };
    assert!(account(r#""trade_flow", "add_flow""#).contains("has no trades, adds or cancels, so"));
    assert!(account(r#""trade_flow""#).contains("has no trades, so"));
    assert!(!account(r#""spread""#).contains("has no"));
}

/// Two levels a side in every kind of number, with absent levels and holes, and now and then a flaw.
fn random_books(random: &mut impl Rng) -> Frame {
    const NAMES: [[&str; 2]; 4] =
        [["ask_1", "ask_size_1"], ["ask_2", "ask_size_2"], ["bid_1", "bid_size_1"], ["bid_2", "bid_size_2"]];
    let spellings: [fn(i32) -> String; 3] = [
        |cents| format!("{cents}e-2"),
        |cents| format!("{:.2}", f64::from(cents) / 100.0),
        |cents| (cents / 100).to_string(),
    ];
    let mut columns = Vec::new();
    for (names, usual_cents) in NAMES.into_iter().zip([10_200, 10_400, 9_900, 9_700]) {
        let spelled = [(); 2].map(|()| spellings[random.random_range(0..spellings.len())]);
        let mut cells = [Vec::new(), Vec::new()];
        for _ in 0..ROWS {
            let price = usual_cents + random.random_range(0..100);
            let level = match random.random_range(0..8000) {
                0 => [Some(price), None],
                1 => [Some(price), Some(-500)],
                2 => [Some(10_100), Some(100)],
                3..100 => [Some(price), Some(0)],
                100..500 => [None, None],
                size => [Some(price), Some(size)],
            };
            for ((cells, cents), spell) in cells.iter_mut().zip(level).zip(spelled) {
                cells.push(cents.map_or(String::new(), spell));
            }
        }
        columns.extend(names.into_iter().zip(cells).map(|(name, cells)| (name, ColumnType::Numbers, cells)));
    }
    columns.push(("time_ns", ColumnType::Numbers, (1..=ROWS).map(|row| row.to_string()).collect()));
    Frame(columns)
}

#[test]
fn columns_of_numbers_give_the_books_and_the_refusals_of_their_text() {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(6);
    let mut refused = 0;
    for _ in 0..40 {
        let frame = random_books(&mut random);
        let header: Vec<_> = frame.0.iter().map(|column| column.0).collect();
        let row =
            |row: usize| frame.0.iter().map(|column| &*column.2[row]).collect::<Vec<_>>().join(",") + "\n";
        let text = header.join(",") + "\n" + &(0..ROWS).map(row).collect::<String>();
        let want = replay_files(&[("frame.csv", text)]);
        let mut ticks = Vec::new();
        let end =
            Feed::of_table(Arc::new(frame), FeedOptions::default()).unwrap().for_each_tick(|symbol, tick| {
                ticks.push(Seen::new(symbol, tick, 10));
                Ok::<_, FeedError>(())
            });
        assert!(ticks == want.ticks);
        assert_eq!(end.is_err(), want.end.is_err());
        refused += usize::from(end.is_err());
    }
    assert!((5..35).contains(&refused), "{refused}");
}
