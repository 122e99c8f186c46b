// Sizes, ways to share out work, and quads: runs of four numbers, which move as one.

constexpr int WARPS = THREADS / 32;
constexpr float LOWEST = -3.40282347e38f;

CONSTANT int ceil_div(int a, int b) { return (a + b - 1) / b; }
CONSTANT int round_up(int a, int multiple) { return ceil_div(a, multiple) * multiple; }
CONSTANT int least(int a, int b) { return a < b ? a : b; }
CONSTANT int most(int a, int b) { return a > b ? a : b; }
CONSTANT int power_of_two(int at_least) {
  return at_least <= 1 ? 1 : 2 * power_of_two(ceil_div(at_least, 2));
}

DEVICE int lane_index() { return thread_index() % 32; }
DEVICE int warp_index() { return thread_index() / 32; }
DEVICE float infinity() { return as_float(0x7f800000); }
DEVICE float not_a_number() { return as_float(0x7fc00000); }

// Shares out `body(0)` to `body(COUNT - 1)` among `AMONG` threads, of which this is number `me`.
template <int COUNT, int AMONG = THREADS, class Body>
DEVICE void each(int me, Body body) {
#pragma unroll 4
  for (int first = 0; first < COUNT; first += AMONG)
    if (COUNT % AMONG == 0 || first + me < COUNT) body(first + me);
}
template <int COUNT, class Body>
DEVICE void each(Body body) {
  each<COUNT>(thread_index(), body);
}

// A stage's `SCOPE` is the number of threads that work on one row: a whole block in a tick, and a warp in a
// batch. These share out work among those threads, or among their warps.
template <int SCOPE, int COUNT, class Body>
DEVICE void each_in(Body body) {
  each<COUNT, SCOPE>(thread_index() % SCOPE, body);
}
template <int SCOPE, int COUNT, class Body>
DEVICE void each_warp_in(Body body) {
  each<COUNT, SCOPE / 32>(warp_index() % (SCOPE / 32), body);
}

DEVICE float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
DEVICE float add_dot(float sum, float4 a, float4 b) {
  return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}
DEVICE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
DEVICE float4 operator-(float4 a, float4 b) { return {a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w}; }
DEVICE float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
DEVICE float4 splat(float value) { return {value, value, value, value}; }
DEVICE float total_of(float4 v) { return (v.x + v.y) + (v.z + v.w); }
DEVICE float number_of(float4 v, int i) { return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w; }
DEVICE float4& quad_at(const float* numbers, int quad) { return aligned<float4>(numbers)[quad]; }

// A quad of a span of `LEN` numbers, with `fill` past its end, where memory may hold NaN.
template <int LEN, bool ALIGNED>
DEVICE float4 read_quad(const float* span, int quad, float fill = 0) {
  const int at = 4 * quad;
  if (at >= LEN) return splat(fill);
  float4 v = ALIGNED ? quad_at(span, quad) : float4{span[at], span[at + 1], span[at + 2], span[at + 3]};
  if (LEN % 4 != 0 && quad == LEN / 4) v = {v.x, LEN % 4 > 1 ? v.y : fill, LEN % 4 > 2 ? v.z : fill, fill};
  return v;
}
template <int LEN>
DEVICE void write_quad(float* span, int quad, float4 v) {
#pragma unroll
  for (int i = 0; i < 4; i++)
    if (4 * quad + i < LEN) span[4 * quad + i] = number_of(v, i);
}

// Sums over the lanes whose numbers differ only in the bits from `FIRST` up to, but not including, `END`.
template <int FIRST, int END>
DEVICE float sum_lanes(float value) {
#pragma unroll
  for (int bit = FIRST; bit < END; bit *= 2) value += swap(value, bit);
  return value;
}

// As `sum_lanes` for each of `N` values, with half as many shuffles at each level as at the last: a lane
// gives away half of its values, and adds to the other half. The lanes are left in `N` equal runs, of which
// run i has the total of value i. `beside(bit)` is called at each level, so that other shuffles can share its
// wait.
template <int N, int FIRST, int END, class Beside>
DEVICE float sum_each(const float* values, Beside beside) {
  if constexpr (FIRST == END) {
    static_assert(N == 1, "each value needs a lane");
    return values[0];
  } else {
    constexpr int BIT = END / 2;
    const bool is_upper = lane_index() & BIT;
    float kept[most(1, N / 2)];
#pragma unroll
    for (int i = 0; i < most(1, N / 2); i++) {
      const float low = values[i];
      const float high = values[i + N / 2];
      kept[i] = (is_upper ? high : low) + swap(is_upper ? low : high, BIT);
    }
    beside(BIT);
    return sum_each<most(1, N / 2), FIRST, BIT>(kept, beside);
  }
}

DEVICE float max_lanes(float value) {
  auto sortable = [](int bits) { return bits ^ (bits >> 31 & 0x7fffffff); };  // its own inverse
  return as_float(sortable(warp_max(sortable(as_bits(value)))));
}
