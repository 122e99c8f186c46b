// How weights and rings are stored. A format keeps a number as a `Number` and a quad as `Bits`. A pack is the
// 16 bytes that a thread loads at once: `QUADS` quads.

struct F32 {
  using Number = float;
  using Bits = uint4;
  static constexpr int QUADS = 1;
  static constexpr bool HAS_SCALES = false;

  static DEVICE Bits part(uint4 pack, int) { return pack; }
  static DEVICE float4 widen(Bits v) { return {as_float(v.x), as_float(v.y), as_float(v.z), as_float(v.w)}; }
  static DEVICE float widen(Number value) { return value; }
  static DEVICE Number narrow(float value) { return value; }
  static DEVICE Bits narrow(float4 v) { return {as_bits(v.x), as_bits(v.y), as_bits(v.z), as_bits(v.w)}; }
};

struct TwoBytes {
  using Number = unsigned short;
  using Bits = uint2;
  static constexpr int QUADS = 2;
  static constexpr bool HAS_SCALES = false;

  static DEVICE Bits part(uint4 pack, int quad) { return quad ? Bits{pack.z, pack.w} : Bits{pack.x, pack.y}; }
};

struct F16 : TwoBytes {
  static DEVICE float4 widen(Bits v) {
    return {from_half(v.x), from_half(v.x >> 16), from_half(v.y), from_half(v.y >> 16)};
  }
  static DEVICE float widen(Number bits) { return from_half(bits); }
  static DEVICE Number narrow(float value) { return to_half(value); }
  static DEVICE Bits narrow(float4 v) {
    return {to_half(v.x) | to_half(v.y) << 16, to_half(v.z) | to_half(v.w) << 16};
  }
};

struct Bf16 : TwoBytes {
  static DEVICE float4 widen(Bits v) {
    return F32::widen(uint4{v.x << 16, v.x & 0xffff0000, v.y << 16, v.y & 0xffff0000});
  }
};

// Whole numbers from -128 to 127, stored plus 128, with a scale for each column of the matrix. A byte is
// widened by making it the last digits of the float 2^23, since a conversion runs at a fraction of an
// addition's rate.
struct I8 {
  using Bits = u32;
  static constexpr int QUADS = 4;
  static constexpr bool HAS_SCALES = true;
  static constexpr float CARRIER = 0x1p23f;
  static constexpr float STORED_ZERO = 128;

  static DEVICE Bits part(uint4 pack, int quad) {
    return quad == 0 ? pack.x : quad == 1 ? pack.y : quad == 2 ? pack.z : pack.w;
  }
  static DEVICE float4 widen(Bits v) {
    auto byte = [&](int i) { return as_float(as_bits(CARRIER) | (v >> 8 * i & 0xff)); };
    return float4{byte(0), byte(1), byte(2), byte(3)} - splat(CARRIER + STORED_ZERO);
  }
};
