//! Which writer each format has.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::{binary, text};
use crate::{Format, Simulation};

/// Writes the simulation into `folder`, and gives the path to read. LOBSTER holds one symbol only.
pub fn record(format: Format, simulation: Simulation, folder: &Path) -> io::Result<PathBuf> {
    let create = |path: &Path| File::create(path).map(BufWriter::new);
    let path = folder.join(if format == Format::Lobster { "SIM_message.csv" } else { format.name() });
    let mut file = create(&path)?;
    match format {
        Format::Lobster => {
            let mut books = create(&folder.join("SIM_orderbook.csv"))?;
            text::lobster(simulation, &mut file, &mut books)?;
            books.flush()?;
        }
        Format::Dbn => binary::dbn(simulation, &mut file)?,
        Format::DatabentoCsv => binary::databento_csv(simulation, &mut file)?,
        Format::Itch => binary::itch(simulation, &mut file)?,
        Format::Pcap => binary::pcap(simulation, &mut file)?,
        Format::Tardis => text::tardis(simulation, &mut file)?,
        Format::Binance => text::binance(simulation, &mut file)?,
        Format::Csv => text::table(simulation, &mut file)?,
        Format::Parquet => binary::parquet(simulation, &mut file)?,
    }
    file.flush()?;
    Ok(path)
}

/// Writes the trades that go with the simulation's Tardis file, and gives their path.
pub fn record_tardis_trades(simulation: Simulation, folder: &Path) -> io::Result<PathBuf> {
    let path = folder.join("tardis-trades");
    let mut file = BufWriter::new(File::create(&path)?);
    text::tardis_trades(simulation, &mut file)?;
    file.flush()?;
    Ok(path)
}
