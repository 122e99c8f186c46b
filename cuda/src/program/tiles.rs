//! A matrix as a batch reads it. See `TiledProduct` in tiles.cuh.

use attick_models::plan::Encoding;

use super::matrix::{PACK_BYTES, Weights, append, padded};

const TILE_OUTPUTS: usize = 16;
const CHUNK_INPUTS: usize = 32;
const WARP_LANES: usize = 32;
const CREW_LANES: usize = 4;

/// Appends the packs to `to`, and returns the lists: the bias, and in 8 bits the scales.
pub(super) fn pack(weights: &Weights, bias: &[f32], to: &mut Vec<u8>) -> Vec<f32> {
    let encoding = weights.encoding();
    let stored = &weights.stored(encoding);
    let inputs = weights.height();
    let outputs = weights.width();
    let chunks = inputs.div_ceil(CHUNK_INPUTS);
    let tiles = outputs.div_ceil(TILE_OUTPUTS);
    let pack_len = PACK_BYTES / encoding.bytes();
    let lane_packs = TILE_OUTPUTS * CHUNK_INPUTS / WARP_LANES / pack_len;
    append(encoding, tiles * chunks * lane_packs * WARP_LANES, to, |pack| {
        let lane = pack % WARP_LANES;
        let chunk = pack / WARP_LANES / lane_packs;
        let first_input = chunk % chunks * CHUNK_INPUTS + lane % CREW_LANES * (CHUNK_INPUTS / CREW_LANES);
        let first_output = chunk / chunks * TILE_OUTPUTS + lane / CREW_LANES;
        move |index| {
            // A lane's numbers go input by input, each with its two outputs.
            let number = pack / WARP_LANES % lane_packs * pack_len + index;
            let input = first_input + number / 2;
            let output = first_output + number % 2 * TILE_OUTPUTS / 2;
            if input < inputs && output < outputs { stored[input * outputs + output] } else { 0.0 }
        }
    });
    let mut lists = padded(bias.iter().copied(), tiles * TILE_OUTPUTS);
    if matches!(encoding, Encoding::I8 { .. }) {
        lists.extend(padded(weights.scales().into_iter(), tiles * TILE_OUTPUTS));
    }
    lists
}
