// Banded attention over a ring of keys and a ring of values.

// The nanoseconds in a row's three time columns.
DEVICE u64 join_time(const float* pieces) { return u64(u32(pieces[0])) << 48 | u64(u32(pieces[1])) << 24 | u32(pieces[2]); }

// A cosine and a sine for each rate. The phase is a wrapping product, so it is exact at any position.
template <int PAIRS>
DEVICE void find_turns(const float* rates, u64 position, float* turns) {
  each<PAIRS>(THREADS - 1 - thread_index(), [&](int pair) {
    const int phase = aligned<u64>(rates)[pair] * position >> 32;
    float sine, cosine;
    sincospif(phase * 0x1p-31f, &sine, &cosine);
    turns[2 * pair] = cosine, turns[2 * pair + 1] = sine;
  });
}

// A crew of lanes takes one past tick, a quad to a lane, so that a warp reads neighbouring bytes. Each of a
// head's `PARTS` warps leaves an unnormalised softmax of its share of the band, and one barrier later they are
// merged. The current key and value come from the scratch row, so nothing waits for them to be stored.
template <int HEADS, int PARTS, bool HAS_ROPE, bool HAS_BIAS, bool ALIGNED>
struct Attention {
  const float *query, *key, *value, *turns;

  template <int WIDTH>
  DEVICE float4 turned(const float* heads, int head, int quad) const {
    const float4 v = read_quad<WIDTH, ALIGNED>(heads + head * WIDTH, quad);
    if (!HAS_ROPE) return v;
    const float4 t = quad_at(turns, least(quad, (WIDTH - 1) / 4));
    return {v.x * t.x - v.y * t.y, v.x * t.y + v.y * t.x, v.z * t.z - v.w * t.w, v.z * t.w + v.w * t.z};
  }

  template <class Keys, class Values>
  DEVICE void store(const Keys& keys, const Values& values) const {
    keys.store([&](int head, int quad) { return turned<Keys::WIDTH>(key, head, quad); });
    remember<ALIGNED>(values, value);
  }

  // Leaves the weighted values in `partial`, then the highest score and the sum of the weights.
  template <class Keys, class Values>
  DEVICE void weigh(const Keys& keys, const Values& values, float scale, const float* bias, int head, int part, float* partial) const {
    constexpr int LANES = least(32, power_of_two(most(Keys::QUADS, Values::QUADS))), CREWS = 32 / LANES;
    constexpr int KEY_QUADS = ceil_div(Keys::QUADS, LANES), VALUE_QUADS = ceil_div(Values::QUADS, LANES);
    constexpr int BAND = Keys::ROWS, PASSES = ceil_div(BAND, PARTS * CREWS);
    constexpr int BATCHES = ceil_div(PASSES, most(1, 16 / (KEY_QUADS + VALUE_QUADS))), BATCH = ceil_div(PASSES, BATCHES);
    const int lane = lane_index() % LANES, crew = lane_index() / LANES, group = head / (HEADS / Keys::GROUPS);

    float4 asked[KEY_QUADS], new_key[KEY_QUADS], new_value[VALUE_QUADS], sums[VALUE_QUADS];
#pragma unroll
    for (int i = 0; i < KEY_QUADS; i++) {
      asked[i] = turned<Keys::WIDTH>(query, head, i * LANES + lane);
      new_key[i] = keys.rounded(turned<Keys::WIDTH>(key, group, i * LANES + lane));
    }
#pragma unroll
    for (int i = 0; i < VALUE_QUADS; i++) {
      new_value[i] = values.rounded(read_quad<Values::WIDTH, ALIGNED>(value + group * Values::WIDTH, i * LANES + lane));
      sums[i] = splat(0);
    }
    float top = LOWEST, total = 0;
#pragma unroll 1
    for (int batch = 0; batch < BATCHES; batch++) {
      auto slot_of = [&](int pass) { return (batch * BATCH * PARTS + part) * CREWS + crew + pass * PARTS * CREWS; };
      auto within = [](int slot) { return BATCHES * BATCH * PARTS * CREWS == BAND ? slot : least(slot, BAND - 1); };
      // Every load starts before any is needed. Spare lanes and passes reread the last quad or slot.
      typename Keys::Bits old_keys[BATCH][KEY_QUADS], old_values[BATCH][VALUE_QUADS];
#pragma unroll
      for (int pass = 0; pass < BATCH; pass++) {
        const int slot = within(slot_of(pass));
#pragma unroll
        for (int i = 0; i < KEY_QUADS; i++) old_keys[pass][i] = keys.past(group, slot, least(i * LANES + lane, Keys::QUADS - 1));
#pragma unroll
        for (int i = 0; i < VALUE_QUADS; i++) old_values[pass][i] = values.past(group, slot, least(i * LANES + lane, Values::QUADS - 1));
      }
      float scores[BATCH], peak = top;
#pragma unroll
      for (int pass = 0; pass < BATCH; pass++) {
        const int slot = slot_of(pass);
        float score = 0;
#pragma unroll
        for (int i = 0; i < KEY_QUADS; i++) score += dot(asked[i], slot == keys.now() ? new_key[i] : keys.widen(old_keys[pass][i]));
        score = sum_lanes<1, LANES>(score) * scale;
        if (HAS_BIAS) score += bias[head * BAND + keys.back(within(slot))];
        scores[pass] = slot < keys.written() ? score : -infinity();
        peak = fmaxf(peak, scores[pass]);
      }
      peak = max_lanes(peak);
      if (BATCHES > 1) {
        const float fade = exp2f((top - peak) * LOG2_E);
        total *= fade;
#pragma unroll
        for (int i = 0; i < VALUE_QUADS; i++) sums[i] = sums[i] * splat(fade);
      }
      top = peak;
#pragma unroll
      for (int pass = 0; pass < BATCH; pass++) {
        const int slot = slot_of(pass);
        const float weight = exp2f((scores[pass] - top) * LOG2_E);
        total += weight;
#pragma unroll
        for (int i = 0; i < VALUE_QUADS; i++) {
          const float4 seen = slot == keys.now() ? new_value[i] : values.widen(old_values[pass][i]);
          if (slot < keys.written()) sums[i] = sums[i] + seen * splat(weight);
        }
      }
    }
    auto all_crews = [](float x) { return sum_lanes<LANES, 32>(x); };
    total = all_crews(total);
#pragma unroll
    for (int i = 0; i < VALUE_QUADS; i++) {
      const float4 sum = {all_crews(sums[i].x), all_crews(sums[i].y), all_crews(sums[i].z), all_crews(sums[i].w)};
      if (crew == 0 && i * LANES + lane < Values::QUADS) quad_at(partial, i * LANES + lane) = sum;
    }
    if (lane_index() == 0) quad_at(partial, Values::QUADS) = {top, total, 0, 0};
  }

  template <class Keys, class Values>
  DEVICE void attend(const Keys& keys, const Values& values, float scale, const float* bias, float* spare, float* output) const {
    constexpr int WIDTH = Values::WIDTH, STRIDE = 4 * (Values::QUADS + 1);
#pragma unroll 1
    for (int first = 0; first < HEADS * PARTS; first += WARPS)
      if (const int item = first + warp_index(); item < HEADS * PARTS)
        weigh(keys, values, scale, bias, item / PARTS, item % PARTS, spare + item * STRIDE);
    block_sync();
    each<HEADS * WIDTH>([&](int i) {
      const float* parts = spare + i / WIDTH * PARTS * STRIDE;
      float top = LOWEST, total = 0, sum = 0;
#pragma unroll
      for (int part = 0; part < PARTS; part++) top = fmaxf(top, quad_at(parts + part * STRIDE, Values::QUADS).x);
#pragma unroll
      for (int part = 0; part < PARTS; part++) {
        const float4 summary = quad_at(parts + part * STRIDE, Values::QUADS);
        const float weight = exp2f((summary.x - top) * LOG2_E);
        total += weight * summary.y, sum += weight * parts[part * STRIDE + i % WIDTH];
      }
      output[i] = quick_divide(sum, total);
    });
  }
};
