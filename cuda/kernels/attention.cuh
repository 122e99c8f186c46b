// Banded attention over a ring of keys and a ring of values, in three steps: rotate the query and the key,
// and store the key and the value; let each warp attend over a part of the band; merge the parts. In a tick
// the first step is the end of the product before it, and the last is the start of the product after it.

// The nanoseconds in a row's three time columns, which hold 16, 24 and 24 bits.
DEVICE u64 join_time(const float* pieces) {
  return u64(u32(pieces[0])) << 48 | u64(u32(pieces[1])) << 24 | u32(pieces[2]);
}

// A cosine and a sine for each rate. The phase is a wrapping product, so it is exact at any position.
template <int SCOPE, int PAIRS>
DEVICE void find_rotations(const float* rates, u64 position, float* rotations) {
  constexpr float HALF_TURNS_A_UNIT = 0x1p-31f;
  each<PAIRS, SCOPE>(SCOPE - 1 - thread_index() % SCOPE, [&](int pair) {
    const int phase = aligned<u64>(rates)[pair] * position >> 32;
    float sine;
    float cosine;
    sincospif(phase * HALF_TURNS_A_UNIT, &sine, &cosine);
    rotations[2 * pair] = cosine;
    rotations[2 * pair + 1] = sine;
  });
}

// The first step, from scratch. `rotated` gets the queries, each padded with zeros to whole quads.
template <int SCOPE, int HEADS, bool HAS_ROPE, bool ALIGNED, class Keys, class Values>
DEVICE void rotate_and_store(const float* query, const float* key, const float* value, const float* rotations,
                             const Keys& keys, const Values& values, float* rotated) {
  auto rotate = [&](const float* heads, int head, int quad) -> float4 {
    const float4 v = read_quad<Keys::WIDTH, ALIGNED>(heads + head * Keys::WIDTH, quad);
    if (!HAS_ROPE) return v;
    const float4 r = quad_at(rotations, quad);
    return {v.x * r.x - v.y * r.y, v.x * r.y + v.y * r.x, v.z * r.z - v.w * r.w, v.z * r.w + v.w * r.z};
  };
  each_in<SCOPE, HEADS * Keys::QUADS>(
      [&](int i) { quad_at(rotated, i) = rotate(query, i / Keys::QUADS, i % Keys::QUADS); });
  remember_quads<SCOPE>(keys, [&](int head, int quad) { return rotate(key, head, quad); });
  remember<SCOPE, ALIGNED>(values, value);
}

// The first step, from the registers of a product whose outputs are the queries, the keys and the values.
// Heads are whole quads, and the other half of a rotated pair is in the same warp.
template <int HEADS, bool HAS_ROPE, class Outputs, class Keys, class Values>
DEVICE void rotate_and_store(const Outputs& sums, const float* rotations, const Keys& keys,
                             const Values& values, float* rotated) {
  constexpr u32 KEYS_AT = HEADS * Keys::WIDTH;
  constexpr u32 VALUES_AT = KEYS_AT + Keys::GROUPS * Keys::WIDTH;
  const u32 column = sums.column();
  const bool is_value = column >= VALUES_AT;
  float number = sums.value;
  if (HAS_ROPE) {
    const float* rotation = rotations + column % Keys::WIDTH / 2 * 2;
    const float sine = column % 2 ? rotation[1] : -rotation[1];
    const float turned = number * rotation[0] + sums.of(sums.in_warp() ^ 1) * sine;
    number = is_value ? number : turned;
  }
  // The values' ring is reached through the keys', so that the lanes do not diverge.
  const u32 in_values = column - VALUES_AT;
  const int value_index = 4 * (values.kept - keys.kept) +
                          values.index_now(in_values / Values::WIDTH, in_values % Values::WIDTH);
  const int key_index = keys.index_now((column - KEYS_AT) / Keys::WIDTH, column % Keys::WIDTH);
  if (sums.is_owner() && column < KEYS_AT) rotated[column] = number;
  if (sums.is_owner() && column >= KEYS_AT) keys.set(is_value ? value_index : key_index, number);
}

// What `attend` takes where a block has whole heads, so that its scores need nothing added.
struct WholeHeads {
  template <int LANES, int COUNT>
  DEVICE void complete(float*) const {}
};

// Each of a head's `PARTS` warps leaves a softmax of its share of the band that is not yet normalised: its
// top score, the sum of its weights, and its weighted values. They lie as [head][tops, totals,
// [part][values]].
template <int HEADS, int PARTS, int WIDTH>
struct Softmaxes {
  static constexpr int QUADS = ceil_div(WIDTH, 4);
  static constexpr int TOTALS_AT = round_up(PARTS, 4);
  static constexpr int VALUES_AT = 2 * TOTALS_AT;
  static constexpr int STRIDE = VALUES_AT + PARTS * 4 * QUADS;
  // The packs that a lane has on their way at once.
  static constexpr int MAX_LOADS = 16;
  float* parts;

  // The second step. `query(head, quad)` gives the rotated queries. Where blocks share a head by its columns,
  // `sharing.complete` adds the others' scores.
  template <int SCOPE, bool HAS_BIAS, class Query, class Keys, class Values, class Sharing>
  DEVICE void attend(Query query, const Keys& keys, const Values& values, float scale, const float* bias,
                     Sharing sharing) const {
#pragma unroll 1
    for (int first = 0; first < HEADS * PARTS; first += SCOPE / 32) {
      const int item = first + warp_index() % (SCOPE / 32);
      if (HEADS * PARTS % (SCOPE / 32) == 0 || item < HEADS * PARTS)
        weigh<HAS_BIAS>(query, keys, values, scale, bias, sharing, item / PARTS, item % PARTS);
    }
  }

  // The last step, for one quad of a head.
  DEVICE float4 merged(int head, int quad) const {
    const float* own = parts + head * STRIDE;
    auto summary = [&](int at, int part) { return number_of(quad_at(own + at, part / 4), part % 4); };
    float top = summary(0, 0);
#pragma unroll
    for (int part = 1; part < PARTS; part++) top = fmaxf(top, summary(0, part));
    float total = -0.0f;
    float4 sum = splat(-0.0f);
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
      const float weight = PARTS == 1 ? 1 : exp2f(summary(0, part) - top);
      total += weight * summary(TOTALS_AT, part);
      sum = sum + splat(weight) * quad_at(own + VALUES_AT, part * QUADS + quad);
    }
    return sum * splat(quick_divide(1, total));
  }
  // As the input of a product, where heads are whole quads.
  DEVICE float4 operator()(int quad) const {
    const int within = least(quad, HEADS * QUADS - 1);
    const float4 result = merged(within / QUADS, within % QUADS);
    return quad < HEADS * QUADS ? result : splat(0);
  }
  template <int SCOPE>
  DEVICE void merge(float* output) const {
    each_in<SCOPE, HEADS * QUADS>([&](int i) {
      write_quad<WIDTH>(output + i / QUADS * WIDTH, i % QUADS, merged(i / QUADS, i % QUADS));
    });
  }

 private:
  // A crew of lanes takes one past tick in each pass, a quad to a lane, so that a warp reads neighbouring
  // bytes. A round is as many passes as fit the registers. Scores are kept times log2(e), for `exp2f`.
  template <bool HAS_BIAS, class Query, class Keys, class Values, class Sharing>
  DEVICE void weigh(Query query, const Keys& keys, const Values& values, float scale, const float* bias,
                    Sharing sharing, int head, int part) const {
    using Format = typename Keys::Format;
    constexpr int BAND = Keys::ROWS;
    constexpr int LANES = least(32, power_of_two(most(Keys::QUADS, QUADS)));
    constexpr int CREWS = 32 / LANES;
    constexpr int KEY_QUADS = ceil_div(Keys::QUADS, LANES);
    constexpr int VALUE_QUADS = ceil_div(QUADS, LANES);
    constexpr int ALL_PASSES = ceil_div(BAND, PARTS * CREWS);
    constexpr int ROUNDS = ceil_div(ALL_PASSES, most(1, MAX_LOADS / (KEY_QUADS + VALUE_QUADS)));
    constexpr int PASSES = ceil_div(ALL_PASSES, ROUNDS);
    const int lane = lane_index() % LANES;
    const int crew = lane_index() / LANES;
    const int group = head / (HEADS / Keys::GROUPS);
    // Spare lanes read the last quad again. So do spare passes the last slot that has been written, since the
    // others may hold NaN, which a weight of zero would not hide.
    auto key_quad = [&](int i) { return least(i * LANES + lane, Keys::QUADS - 1); };
    auto value_quad = [&](int i) { return least(i * LANES + lane, QUADS - 1); };
    auto within = [&](int slot) { return least(slot, keys.written() - 1); };

    float4 asked[KEY_QUADS];
#pragma unroll
    for (int i = 0; i < KEY_QUADS; i++) asked[i] = query(head, key_quad(i));
    float4 sums[VALUE_QUADS];
#pragma unroll
    for (int i = 0; i < VALUE_QUADS; i++) sums[i] = splat(-0.0f);
    float top = LOWEST;
    float total = -0.0f;
#pragma unroll 1
    for (int round = 0; round < ROUNDS; round++) {
      auto slot_of = [&](int pass) { return ((round * PASSES + pass) * PARTS + part) * CREWS + crew; };
      // Every load starts before any is needed.
      typename Format::Bits old_keys[PASSES][KEY_QUADS];
      typename Format::Bits old_values[PASSES][VALUE_QUADS];
#pragma unroll
      for (int i = 0; i < PASSES * KEY_QUADS; i++)
        old_keys[i / KEY_QUADS][i % KEY_QUADS] =
            keys.read(group, within(slot_of(i / KEY_QUADS)), key_quad(i % KEY_QUADS));
#pragma unroll
      for (int i = 0; i < PASSES * VALUE_QUADS; i++)
        old_values[i / VALUE_QUADS][i % VALUE_QUADS] =
            values.read(group, within(slot_of(i / VALUE_QUADS)), value_quad(i % VALUE_QUADS));

      float scores[PASSES];
#pragma unroll
      for (int pass = 0; pass < PASSES; pass++) {
        scores[pass] = -0.0f;
#pragma unroll
        for (int i = 0; i < KEY_QUADS; i++)
          if (i * LANES + lane < Keys::QUADS) scores[pass] += dot(asked[i], Format::widen(old_keys[pass][i]));
      }
#pragma unroll
      for (int bit = 1; bit < LANES; bit *= 2)
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) scores[pass] += swap(scores[pass], bit);
      sharing.template complete<LANES, PASSES>(scores);

      float peak = top;
#pragma unroll
      for (int pass = 0; pass < PASSES; pass++) {
        float added = slot_of(pass) < keys.written() ? 0 : -infinity();
        if (HAS_BIAS) added += bias[head * BAND + keys.back(within(slot_of(pass)))] * LOG2_E;
        scores[pass] = scores[pass] * (scale * LOG2_E) + added;
        peak = fmaxf(peak, scores[pass]);
      }
      peak = max_lanes(peak);
      if (ROUNDS > 1) {
        const float fade = exp2f(top - peak);
        total *= fade;
#pragma unroll
        for (int i = 0; i < VALUE_QUADS; i++) sums[i] = sums[i] * splat(fade);
      }
      top = peak;
#pragma unroll
      for (int pass = 0; pass < PASSES; pass++) {
        const float weight = exp2f(scores[pass] - top);
        total += weight;
#pragma unroll
        for (int i = 0; i < VALUE_QUADS; i++)
          sums[i] = sums[i] + Format::widen(old_values[pass][i]) * splat(weight);
      }
    }
    write_part<LANES, VALUE_QUADS>(sums, top, total, head, part);
  }

  // Adds up the warp's crews.
  template <int LANES, int VALUE_QUADS>
  DEVICE void write_part(const float4* sums, float top, float total, int head, int part) const {
    constexpr int CREWS = 32 / LANES;
    constexpr int AT_ONCE = least(4, CREWS);
    const int crew = lane_index() / LANES;
    float* own = parts + head * STRIDE;
#pragma unroll
    for (int first = 0; first < 4 * VALUE_QUADS; first += AT_ONCE) {
      float numbers[AT_ONCE];
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) numbers[i] = number_of(sums[first / 4], first % 4 + i);
      const float sum = sum_each<AT_ONCE, LANES, 32>(numbers, [&](int bit) {
        if (first == 0) total += swap(total, bit);
      });
      const int quad = first / 4 * LANES + lane_index() % LANES;
      if (crew % (CREWS / AT_ONCE) == 0 && quad < QUADS)
        own[VALUES_AT + 4 * (part * QUADS + quad) + first % 4 + crew / (CREWS / AT_ONCE)] = sum;
    }
    if (lane_index() == 0) own[part] = top;
    if (lane_index() == 0) own[TOTALS_AT + part] = total;
  }
};

// The queries in a row's own scratch, for `attend`.
template <int QUADS>
struct OwnQueries {
  const float* rotated;
  DEVICE float4 operator()(int head, int quad) const { return quad_at(rotated, head * QUADS + quad); }
};
