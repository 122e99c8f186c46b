//! Copies of a gateway's decoders, kept up from the bytes in its journal.
//!
//! A restart needs each decoder as it was at the journal's end. The writer keeps copies too, and saves them
//! with each checkpoint, so that a restart decodes only what came after it and no tick pays for the saving.

use std::collections::BTreeMap;

use attick_market::Decoder;

use super::record::DecoderRecord;

/// By their numbers in the journal, which count from 0 in the order of first use.
#[derive(Default)]
pub struct Decoders(pub BTreeMap<u32, Decoder>);

impl Decoders {
    /// A record of a decoder that has no copy here is of no use, until one that holds its whole state.
    pub fn follow(&mut self, number: u32, record: DecoderRecord) {
        if let DecoderRecord::State(saved) = &record {
            self.0.remove(&number);
            self.0.extend(Decoder::restore(saved).map(|decoder| (number, decoder)));
        }
        let Some(decoder) = self.0.get_mut(&number) else { return };
        match record {
            DecoderRecord::State(_) => {}
            // Its events are in the journal already, and the gateway has had its errors.
            DecoderRecord::Bytes { bytes, received_ns } => _ = decoder.decode(&bytes, received_ns, |_, _| {}),
            DecoderRecord::Serve { symbol, name } => decoder.serve(&name, symbol),
            DecoderRecord::StopServing { symbol } => decoder.stop_serving(symbol),
            DecoderRecord::Needs(needs) => decoder.set_needs(needs),
        }
    }
}
