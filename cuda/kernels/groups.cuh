// Stages that work on each run of `GROUP` columns.

// Several crews of a few lanes each find the same mean and spread, and each writes a part of the group: that
// takes fewer shuffles than a whole warp would, and no barrier.
template <int SCOPE, int LEN, int GROUP, bool CENTERED, bool ALIGNED>
DEVICE void norm(const float* input, const float* gain, const float* shift, float epsilon, float* output) {
  constexpr int QUADS_A_LANE = 4;
  constexpr int QUADS = ceil_div(GROUP, 4);
  constexpr int LANES = least(32, power_of_two(ceil_div(QUADS, QUADS_A_LANE)));
  constexpr int GROUPS = LEN / GROUP;
  constexpr int PARTS = most(1, least(SCOPE / LANES / GROUPS, ceil_div(GROUP, LANES)));
  constexpr int CREWS = GROUPS * PARTS;
  const int lane = thread_index() % LANES;
  each_warp_in<SCOPE, ceil_div(CREWS * LANES, 32)>([&](int warp) {
    const int crew = (warp * 32 + lane_index()) / LANES;
    const int start = least(crew / PARTS, GROUPS - 1) * GROUP;
    auto average = [&](float fill, auto term) {
      float4 sums = splat(0);
#pragma unroll 8
      for (int quad = 0; quad < QUADS; quad += LANES)
        sums = sums + term(read_quad<GROUP, ALIGNED>(input + start, quad + lane, fill) - splat(fill));
      return sum_lanes<1, LANES>(total_of(sums)) * (1.0f / GROUP);
    };
    // Summing distances from the first number keeps the digits of prices, and gives a constant row its own
    // value as its mean.
    const float mean = CENTERED ? input[start] + average(input[start], [](float4 v) { return v; }) : 0;
    const float variance = average(mean, [](float4 v) { return v * v; });
    // A spread that overflows would scale the row to zeros, and so give an answer that is finite and wrong.
    const float scale = variance < infinity() ? rsqrtf(variance + epsilon) : not_a_number();
    if (CREWS * LANES % 32 == 0 || crew < CREWS)
      each<GROUP, PARTS * LANES>(crew % PARTS * LANES + lane, [&](int i) {
        output[start + i] = (input[start + i] - mean) * gain[start + i] * scale + shift[start + i];
      });
  });
}

struct Add {
  DEVICE float operator()(float a, float b) const { return a + b; }
};
struct Larger {
  DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Gives every lane of the warp `combine` over `term(0)` to `term(GROUP - 1)`.
template <int GROUP, class Term, class Combine>
DEVICE float fold(float neutral, Term term, Combine combine) {
  float result = neutral;
  each<GROUP, 32>(lane_index(), [&](int i) { result = combine(result, term(i)); });
#pragma unroll
  for (int bit = 1; bit < 32; bit *= 2) result = combine(result, swap(result, bit));
  return result;
}

// A warp takes each group, here and in `softmax`.
template <int SCOPE, int LEN, int GROUP, class Combine>
DEVICE void reduce(const float* input, float neutral, Combine combine, float scale, float* output) {
  each_warp_in<SCOPE, LEN / GROUP>([&](int group) {
    const float result = fold<GROUP>(neutral, [&](int i) { return input[group * GROUP + i]; }, combine);
    if (lane_index() == 0) output[group] = result * scale;
  });
}

template <int SCOPE, int LEN, int GROUP>
DEVICE void softmax(const float* input, float* output) {
  each_warp_in<SCOPE, LEN / GROUP>([&](int group) {
    const float* x = input + group * GROUP;
    const float peak = fold<GROUP>(-infinity(), [&](int i) { return x[i]; }, Larger{});
    auto weight = [&](int i) { return expf(x[i] - peak); };
    const float total = fold<GROUP>(0, weight, Add{});
    each<GROUP, 32>(lane_index(), [&](int i) { output[group * GROUP + i] = quick_divide(weight(i), total); });
  });
}
