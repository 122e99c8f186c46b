//! The binary formats, and Databento's CSV, which its own encoder writes.

use std::io::{Error, Result, Write};
use std::sync::Arc;

use dbn::encode::{CsvEncoder, DbnEncoder, EncodeRecord, EncodeRecordTextExt};
use dbn::{
    MappingInterval, MboMsg, Metadata, RecordHeader, SType, Schema, SymbolMapping, UNDEF_PRICE, rtype,
};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::writer::SerializedFileWriter;

use super::day::{MIDNIGHT_NS, events, for_each_book, level_names, top_levels};
use crate::event::price_in_currency;
use crate::{Event, Kind, Side, Simulation};

/// An ITCH message from the parts that follow its time.
pub fn itch_message(letter: u8, locate: u16, time_ns: i64, parts: &[&[u8]]) -> Vec<u8> {
    let body = [&[letter][..], &locate.to_be_bytes(), &[0, 0], &time_ns.to_be_bytes()[2..], &parts.concat()]
        .concat();
    [&(body.len() as u16).to_be_bytes()[..], &body].concat()
}

/// The simulation as ITCH messages, each after its length.
pub fn itch_messages(simulation: Simulation) -> impl Iterator<Item = Vec<u8>> {
    let stock = |symbol| format!("{:8}", Simulation::symbol_name(symbol)).into_bytes();
    let directory = (0..simulation.symbols).map(move |symbol| {
        itch_message(b'R', symbol as u16 + 1, 1, &[&stock(symbol), b"QN\0\0\0\x64NCZ PNN1N\0\0\0\0N"])
    });
    let orders = events(simulation).filter_map(move |event| {
        let id = event.order_id.to_be_bytes();
        let size = (event.size as u32).to_be_bytes();
        let price = ((event.price / 100_000) as u32).to_be_bytes();
        let side = [b"BS"[event.side as usize]];
        let message = |letter, parts: &[&[u8]]| {
            Some(itch_message(letter, event.symbol as u16 + 1, event.time_ns, parts))
        };
        match event.kind {
            Kind::Add => message(b'A', &[&id, &side, &size, &stock(event.symbol), &price]),
            Kind::Delete => message(b'D', &[&id]),
            Kind::Replace => message(b'U', &[&id, &event.new_order_id.to_be_bytes(), &size, &price]),
            Kind::Reduce => message(b'X', &[&id, &size]),
            Kind::Trade => message(b'P', &[&id, b"B", &size, &stock(event.symbol), &price, &id]),
            Kind::Fill if event.order_id % 4 == 1 => message(b'C', &[&id, &size, &id, b"Y", &price]),
            Kind::Fill => message(b'E', &[&id, &size, &id]),
            _ => None,
        }
    });
    [itch_message(b'S', 0, 0, &[b"O"])].into_iter().chain(directory).chain(orders)
}

pub fn itch(simulation: Simulation, file: &mut impl Write) -> Result<()> {
    itch_messages(simulation).try_for_each(|message| file.write_all(&message))
}

/// A MoldUDP64 packet whose first message has the number `first`.
pub fn mold_packet(first: u64, messages: &[Vec<u8>]) -> Vec<u8> {
    [&b"SESSION001"[..], &first.to_be_bytes(), &(messages.len() as u16).to_be_bytes(), &messages.concat()]
        .concat()
}

/// An Ethernet frame on the A line (0), or with a VLAN tag on the B line (1).
pub fn udp_frame(line: u8, payload: &[u8]) -> Vec<u8> {
    let ethernet = etherparse::PacketBuilder::ethernet2([2; 6], [1; 6]);
    let from = [192, 0, 2, 1];
    let to = [233, 252, 0, line];
    let ip = match etherparse::VlanId::try_new(line.into()).ok().filter(|_| line > 0) {
        Some(vlan) => ethernet.single_vlan(vlan).ipv4(from, to, 8),
        None => ethernet.ipv4(from, to, 8),
    };
    let mut frame = Vec::new();
    ip.udp(26_400, 26_400).write(&mut frame, payload).expect("the payload fits a datagram");
    frame
}

/// Writes Ethernet frames as a capture in the classic pcap format.
pub fn pcap_file(frames: impl IntoIterator<Item = Vec<u8>>, file: &mut impl Write) -> Result<()> {
    file.write_all([0xa1b2_c3d4u32, 0x0004_0002, 0, 0, 65_535, 1].map(u32::to_le_bytes).as_flattened())?;
    frames.into_iter().zip(0u32..).try_for_each(|(frame, number)| {
        let length = frame.len() as u32;
        file.write_all([number / 1000, number % 1000, length, length].map(u32::to_le_bytes).as_flattened())?;
        file.write_all(&frame)
    })
}

/// Both lines, each losing packets that the other has. The B line runs one packet behind.
pub fn pcap(simulation: Simulation, file: &mut impl Write) -> Result<()> {
    let mut messages = itch_messages(simulation);
    let mut first = 1;
    let mut behind = None;
    let frames = (0..).map_while(|number: usize| {
        let group: Vec<_> = messages.by_ref().take(1 + number % 7).collect();
        let packet = (!group.is_empty()).then(|| mold_packet(first, &group));
        first += group.len() as u64;
        let late = std::mem::replace(&mut behind, packet.clone());
        (packet.is_some() || late.is_some()).then(|| {
            let on_a = packet.filter(|_| number % 5 != 1).map(|packet| udp_frame(0, &packet));
            on_a.into_iter().chain(late.filter(|_| number % 5 != 4).map(|packet| udp_frame(1, &packet)))
        })
    });
    pcap_file(frames.flatten(), file)
}

/// The simulator names every order's side, price and size, but not those of the one that a replace removes.
fn for_each_mbo(simulation: Simulation, mut write: impl FnMut(&MboMsg) -> dbn::Result<()>) -> Result<()> {
    let mut sizes = std::collections::HashMap::<u64, f64>::new();
    events(simulation).try_for_each(|event| {
        let mut record = |action: u8, event: Event| {
            let time_ns = (MIDNIGHT_NS + event.time_ns) as u64;
            write(&MboMsg {
                hd: RecordHeader::new::<MboMsg>(rtype::MBO, 1, event.symbol + 1000, time_ns - 50_000),
                order_id: event.order_id,
                price: if action == b'R' { UNDEF_PRICE } else { event.price },
                size: event.size as u32,
                flags: (u8::from(event.last) << 7).into(),
                action: action as _,
                side: if event.side == Side::Bid { b'B' } else { b'A' } as _,
                ts_recv: time_ns,
                ..MboMsg::default()
            })
        };
        let resting = sizes.remove(&event.order_id).unwrap_or(0.0);
        match event.kind {
            Kind::Add => sizes.insert(event.order_id, event.size),
            Kind::Replace => sizes.insert(event.new_order_id, event.size),
            Kind::Reduce | Kind::Fill if resting > event.size => {
                sizes.insert(event.order_id, resting - event.size)
            }
            _ => None,
        };
        match event.kind {
            Kind::Add => record(b'A', event),
            Kind::Replace => record(b'C', Event { size: resting, ..event.more() })
                .and_then(|()| record(b'A', Event { order_id: event.new_order_id, ..event })),
            Kind::Clear => record(b'R', event),
            Kind::Trade => record(b'T', event),
            Kind::Fill => record(b'T', Event { side: event.side.opposite(), order_id: 0, ..event.more() })
                .and_then(|()| record(b'F', event.more()))
                .and_then(|()| record(b'C', event)),
            _ => record(b'C', event),
        }
        .map_err(Error::other)
    })
}

pub fn dbn(simulation: Simulation, file: &mut impl Write) -> Result<()> {
    let start_date =
        time::OffsetDateTime::from_unix_timestamp_nanos(MIDNIGHT_NS.into()).map_err(Error::other)?.date();
    let mappings = (0..simulation.symbols).map(|symbol| SymbolMapping {
        raw_symbol: Simulation::symbol_name(symbol),
        intervals: vec![MappingInterval {
            start_date,
            end_date: start_date + time::Duration::days(30),
            symbol: (symbol + 1000).to_string(),
        }],
    });
    let metadata = Metadata::builder()
        .dataset("SIM.MBO")
        .schema(Some(Schema::Mbo))
        .start(MIDNIGHT_NS as u64)
        .stype_in(Some(SType::RawSymbol))
        .stype_out(SType::InstrumentId)
        .mappings(mappings.collect())
        .build();
    let mut encoder = DbnEncoder::new(file, &metadata).map_err(Error::other)?;
    for_each_mbo(simulation, |record| encoder.encode_record(record))
}

/// Pretty prices and times for an even seed, and raw ones for an odd seed.
pub fn databento_csv(simulation: Simulation, file: &mut impl Write) -> Result<()> {
    let pretty = simulation.seed.is_multiple_of(2);
    let builder = CsvEncoder::builder(file).use_pretty_px(pretty).use_pretty_ts(pretty);
    let mut encoder = builder.schema(Some(Schema::Mbo)).with_symbol(true).build().map_err(Error::other)?;
    for_each_mbo(simulation, |record| {
        encoder.encode_record_with_sym(record, Some(&Simulation::symbol_name(record.hd.instrument_id - 1000)))
    })
}

pub fn parquet(simulation: Simulation, file: &mut (impl Write + Send)) -> Result<()> {
    let mut times_us = Vec::new();
    let mut symbols = Vec::new();
    let mut cells: Vec<Vec<Option<f64>>> = level_names().map(|_| Vec::new()).collect();
    for_each_book(events(simulation), |event, _, book| {
        times_us.push((MIDNIGHT_NS + event.time_ns) / 1000);
        symbols.push(ByteArray::from(Simulation::symbol_name(event.symbol).as_str()));
        let row = top_levels(book).flat_map(|level| {
            [level.map(|(price, _)| price_in_currency(price)), level.map(|(_, size)| size)]
        });
        cells.iter_mut().zip(row).for_each(|(column, cell)| column.push(cell));
        Ok(())
    })?;
    let levels: String = level_names().map(|name| format!("optional double {name};")).collect();
    let schema = format!(
        "message books {{ required int64 time (TIMESTAMP_MICROS); required binary symbol (UTF8); {levels} }}"
    );
    let schema = Arc::new(parquet::schema::parser::parse_message_type(&schema)?);
    let mut writer = SerializedFileWriter::new(file, schema, Arc::default())?;
    let group_rows = times_us.len() / 3 + 1;
    for rows in
        (0..times_us.len()).step_by(group_rows).map(|start| start..times_us.len().min(start + group_rows))
    {
        let mut group = writer.next_row_group()?;
        let mut index = 0;
        while let Some(mut column) = group.next_column()? {
            match index {
                0 => column.typed::<Int64Type>().write_batch(&times_us[rows.clone()], None, None)?,
                1 => column.typed::<ByteArrayType>().write_batch(&symbols[rows.clone()], None, None)?,
                _ => {
                    let cells = &cells[index - 2][rows.clone()];
                    let present: Vec<i16> = cells.iter().map(|cell| cell.is_some().into()).collect();
                    let values: Vec<f64> = cells.iter().flatten().copied().collect();
                    column.typed::<DoubleType>().write_batch(&values, Some(&present), None)?
                }
            };
            column.close()?;
            index += 1;
        }
        group.close()?;
    }
    Ok(writer.close().map(drop)?)
}
