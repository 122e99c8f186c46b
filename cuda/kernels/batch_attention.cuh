// Attention for a batch's rows, whose queries, keys and values have been rotated and stored.
//
// In a backlog each row has a band of its own, and the time goes into reading it: a warp takes one head of
// one row, as in a tick. In a burst, neighbouring rows share all but a few of their keys: a warp takes one
// head of 16 rows, and scores and weighs on tensor cores.

// `keys(tick)` and `values(tick)` give the rings as a row sees them.
template <int HEADS, bool HAS_BIAS, class KeysOf, class ValuesOf>
struct BatchAttention {
  KeysOf keys_of;
  ValuesOf values_of;
  int query_at;
  int output_at;
  float scale;
  const float* bias;
  TilePlace me;

  template <class Batch>
  DEVICE void run(const Batch& batch) const {
    using Values = decltype(values_of(batch.tick_at(0)));
    // Wider sums would not stay in registers.
    constexpr int MAX_TILED_WIDTH = 64;
    constexpr int ROWS = Batch::IS_BURST && Values::WIDTH <= MAX_TILED_WIDTH ? TILE_OUTPUTS : 1;
    block_sync();
#pragma unroll 1
    for (int item = me.warp; item < HEADS * ceil_div(batch.count, ROWS); item += WARPS) {
      const int first = item / HEADS * ROWS;
      const int count = least(ROWS, batch.count - first);
      if constexpr (ROWS > 1)
        if (attend_tile(batch, first, count, item % HEADS)) continue;
#pragma unroll 1
      for (int index = first; index < first + count; index++) attend_row(batch, index, item % HEADS);
    }
    block_sync();
  }

 private:
  // Keys are taken this many tiles of 8 at a time, after which the softmax so far is brought up to date.
  static constexpr int KEY_TILES = 4;

  template <class Rows>
  static DEVICE auto of_head(const Rows& ring, int head) {
    return ring.only(head / (HEADS / Rows::GROUPS));
  }

  template <class Batch>
  DEVICE void attend_row(const Batch& batch, int index, int head) const {
    const auto tick = batch.tick_at(index);
    const auto keys = of_head(keys_of(tick), head);
    const auto values = of_head(values_of(tick), head);
    using Keys = decltype(keys);
    constexpr int WIDTH = decltype(values)::WIDTH;
    float* row = batch.row_at(index);
    const Softmaxes<1, 1, WIDTH> softmax{batch.warp_softmax()};
    const OwnQueries<Keys::QUADS> query{row + query_at + head * 4 * Keys::QUADS};
    const float* own_bias = HAS_BIAS ? bias + head * Keys::ROWS : nullptr;
    softmax.template attend<32, HAS_BIAS>(query, keys, values, scale, own_bias, WholeHeads{});
    warp_sync();
    softmax.template merge<32>(row + output_at + head * WIDTH);
    warp_sync();
  }

  // A lane has rows g and g + 8 of the tile, its two *halves*, and in each tile of keys the keys 2t and
  // 2t + 1. Keys are counted from the tile's first row, so older ones are negative.
  //
  // A weight of zero does not hide a value that is not finite, so a bad row would spoil rows that never see
  // it. This returns false if any result is not finite, and the rows are then taken one by one.
  template <class Batch>
  DEVICE bool attend_tile(const Batch& batch, int first, int count, int head) const {
    const auto tick = batch.tick_at(first);
    const auto keys = of_head(keys_of(tick), head);
    const auto values = of_head(values_of(tick), head);
    using Keys = decltype(keys);
    using Values = decltype(values);
    constexpr int VALUE_TILES = ceil_div(Values::WIDTH, TILE_ROWS);
    const int rows[2] = {least(me.crew, count - 1), least(me.crew + TILE_OUTPUTS / 2, count - 1)};
    float* const scratch[2] = {batch.row_at(first + rows[0]), batch.row_at(first + rows[1])};
    const int own_query_at = query_at + head * 4 * Keys::QUADS;

    float4 sums[VALUE_TILES] = {};
    float tops[2] = {LOWEST, LOWEST};
    float totals[2] = {};
#pragma unroll 1
    for (int oldest = 1 - keys.written(); oldest < count; oldest += KEY_TILES * TILE_ROWS) {
      // Spare places repeat the newest key.
      auto key_at = [&](int tile, int place) { return least(oldest + tile * TILE_ROWS + place, count - 1); };
      float weighed[KEY_TILES][VALUE_TILES][2];
      fetch_values(values, key_at, weighed);
      float4 scores[KEY_TILES];
      score(keys, key_at, scratch[0] + own_query_at, scratch[1] + own_query_at, scores);

      float weights[KEY_TILES][2][2];
      float fades[2];
#pragma unroll
      for (int half = 0; half < 2; half++) {
        float peak = tops[half];
#pragma unroll
        for (int i = 0; i < 2 * KEY_TILES; i++) {
          const u32 age = rows[half] - (oldest + i / 2 * TILE_ROWS + 2 * me.lane + i % 2);
          const bool is_seen = age < Keys::ROWS;
          float scaled = number_of(scores[i / 2], 2 * half + i % 2) * (scale * LOG2_E);
          if (HAS_BIAS) scaled += bias[head * Keys::ROWS + (is_seen ? age : 0)] * LOG2_E;
          weights[i / 2][half][i % 2] = is_seen ? scaled : -infinity();
          peak = fmaxf(peak, weights[i / 2][half][i % 2]);
        }
        peak = fmaxf(peak, swap(peak, 1));
        peak = fmaxf(peak, swap(peak, 2));
        fades[half] = exp2f(tops[half] - peak);
        tops[half] = peak;
        totals[half] *= fades[half];
#pragma unroll
        for (int i = 0; i < 2 * KEY_TILES; i++)
          totals[half] += weights[i / 2][half][i % 2] = exp2f(weights[i / 2][half][i % 2] - peak);
      }
      weigh(weights, weighed, {fades[0], fades[0], fades[1], fades[1]}, sums);
    }

    bool is_finite = true;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const float share = quick_divide(1, sum_lanes<1, TILE_LANES>(totals[half]));
      const bool is_own_row = me.crew + half * TILE_OUTPUTS / 2 < count;
#pragma unroll
      for (int i = 0; i < 2 * VALUE_TILES; i++) {
        const int column = i / 2 * TILE_ROWS + 2 * me.lane + i % 2;
        const float result = number_of(sums[i / 2], 2 * half + i % 2) * share;
        is_finite &= fabsf(result) < infinity();
        if (is_own_row && column < Values::WIDTH)
          scratch[half][output_at + head * Values::WIDTH + column] = result;
      }
    }
    return !ballot(!is_finite);
  }

  // Crew g reads key g of each tile, a quad to a lane.
  template <class Keys, class KeyAt>
  DEVICE void score(const Keys& keys, KeyAt key_at, const float* low_query, const float* high_query,
                    float4* scores) const {
    using Format = typename Keys::Format;
    Tile tiles[KEY_TILES];
#pragma unroll 2
    for (int first = 0; first < Keys::QUADS; first += TILE_LANES) {
      const int quad = least(first + me.lane, Keys::QUADS - 1);
      const bool is_spare = Keys::QUADS % TILE_LANES != 0 && first + me.lane >= Keys::QUADS;
      const float4 low = is_spare ? splat(0) : quad_at(low_query, quad);
      const float4 high = is_spare ? splat(0) : quad_at(high_query, quad);
      const Digits queries[2] = {Digits::of({low.x, high.x, low.y, high.y}),
                                 Digits::of({low.z, high.z, low.w, high.w})};
#pragma unroll
      for (int tile = 0; tile < KEY_TILES; tile++) {
        const auto stored = keys.entry[key_at(tile, me.crew) * Keys::ENTRY_STRIDE + quad];
        const Digits key = Digits::stored<Format>(stored);
#pragma unroll
        for (int step = 0; step < 2; step++)
          tiles[tile].template add<true, HAS_REST<Format>>(queries[step], key, step);
      }
    }
#pragma unroll
    for (int tile = 0; tile < KEY_TILES; tile++) scores[tile] = tiles[tile].sums();
  }

  // Crew g reads column g of each tile of values, for its lanes' keys.
  template <class Values, class KeyAt, int VALUE_TILES>
  DEVICE void fetch_values(const Values& values, KeyAt key_at,
                           float (&numbers)[KEY_TILES][VALUE_TILES][2]) const {
    using Format = typename Values::Format;
#pragma unroll
    for (int i = 0; i < 2 * KEY_TILES; i++) {
      const auto* value = values.entry + key_at(i / 2, 2 * me.lane + i % 2) * Values::ENTRY_STRIDE;
#pragma unroll
      for (int tile = 0; tile < VALUE_TILES; tile++) {
        const int column = least(tile * TILE_ROWS + me.crew, Values::WIDTH - 1);
        numbers[i / 2][tile][i % 2] = Format::widen(aligned<typename Format::Number>(value)[column]);
      }
    }
  }

  template <int VALUE_TILES>
  static DEVICE void weigh(const float (&weights)[KEY_TILES][2][2],
                           const float (&values)[KEY_TILES][VALUE_TILES][2], float4 fade, float4* sums) {
    Tile tiles[VALUE_TILES];
#pragma unroll
    for (int first = 0; first < KEY_TILES; first += 2) {
      auto weights_of = [&](int tile) {
        const auto& own = weights[tile];
        return Digits::of({own[0][0], own[1][0], own[0][1], own[1][1]});
      };
      const Digits pair[2] = {weights_of(first), weights_of(first + 1)};
#pragma unroll
      for (int tile = 0; tile < VALUE_TILES; tile++) {
        const auto& low = values[first][tile];
        const auto& high = values[first + 1][tile];
        const Digits value = Digits::of({low[0], low[1], high[0], high[1]});
#pragma unroll
        for (int step = 0; step < 2; step++) tiles[tile].add(pair[step], value, step);
      }
    }
#pragma unroll
    for (int tile = 0; tile < VALUE_TILES; tile++) sums[tile] = sums[tile] * fade + tiles[tile].sums();
  }
};

template <int HEADS, bool HAS_BIAS, class KeysOf, class ValuesOf>
DEVICE BatchAttention<HEADS, HAS_BIAS, KeysOf, ValuesOf> batch_attention(
    KeysOf keys_of, ValuesOf values_of, int query_at, int output_at, float scale, const float* bias) {
  return {keys_of, values_of, query_at, output_at, scale, bias};
}
