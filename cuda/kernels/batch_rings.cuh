// A stream's rings as a batch sees them.
//
// A batch works with whole rings, but the state is laid out for ticks, where each block of a team keeps some
// heads, or its own copy. A table leads from one to the other: see homes.rs.

// For each quad of a whole ring's row, its `COPIES` places in slot 0, in quads from the start of the state.
// The next slot lies `SLOT_QUADS` further on.
template <int COPIES_, int SLOT_QUADS>
struct Homes {
  static constexpr int COPIES = COPIES_;
  const float* table;

  DEVICE u32 of(int quad, int slot, int copy = 0) const {
    return as_bits(load_constant(table + quad * COPIES + copy)) + slot * SLOT_QUADS;
  }
  DEVICE Homes from(int quad) const { return {table + quad * COPIES}; }
};

// A row does not store into the ring, whose slot the earlier rows of its stream may still need. It leaves an
// *entry* in global memory, which moves to the ring at the end of the batch. A burst first copies the ring to
// the entries before its first row, and then reads nothing else.
template <class Shape, class Homes, bool IS_BURST>
struct BatchRing : Shape {
  using Format = typename Shape::Format;
  using Bits = typename Shape::Bits;
  static constexpr int ROW_QUADS = Shape::GROUPS * Shape::QUADS;
  // From one row's entry to the next's.
  static constexpr int ENTRY_STRIDE = ENTRIES_PACKS * int(sizeof(uint4) / sizeof(Bits));
  Homes homes;
  Bits* state;
  Bits* entry;
  // The rows of the same stream that come before this one in the batch.
  int earlier;

  DEVICE Bits read(int group, int slot, int quad) const {
    const int age = this->back(slot);
    const Bits* waiting = entry + (group * Shape::QUADS + quad - age * ENTRY_STRIDE);
    // A launch starts with an empty L1, through which the rows of a burst then share their keys and values.
    if (IS_BURST) return *waiting;
    const Bits* stored = state + homes.of(group * Shape::QUADS + quad, slot);
    return load_state(age <= earlier ? waiting : stored);
  }
  DEVICE void write(int group, int quad, float4 v) const {
    entry[group * Shape::QUADS + quad] = Format::narrow(v);
  }

  // One group, as a ring of its own.
  DEVICE auto only(int group) const {
    using Alone = RingShape<Format, 1, Shape::ROWS, Shape::WIDTH>;
    const int first = group * Shape::QUADS;
    return BatchRing<Alone, Homes, IS_BURST>{
        {this->position}, homes.from(first), state, entry + first, earlier};
  }

  // For a burst's first row, by thread `me` of `among`.
  DEVICE void recall_history(int me, int among) const {
#pragma unroll 4
    for (int i = me; i < (this->written() - 1) * ROW_QUADS; i += among) {
      const int age = 1 + i / ROW_QUADS;
      const Bits* stored = state + homes.of(i % ROW_QUADS, this->back(age));
      entry[i % ROW_QUADS - age * ENTRY_STRIDE] = load_state(stored);
    }
  }

  // Moves the entry to the ring, unless one of the `later` rows of its stream takes the same slot.
  DEVICE void commit(int later) const {
    if (later >= Shape::ROWS) return;
    each_in<32, ROW_QUADS * Homes::COPIES>([&](int i) {
      state[homes.of(i % ROW_QUADS, this->now(), i / ROW_QUADS)] = load_state(entry + i % ROW_QUADS);
    });
  }
};

// A ring of one row, which each tick replaces. Waves keep a stream's rows apart, so it needs no entries.
template <int WIDTH_, class Homes>
struct BatchMemory {
  static constexpr int WIDTH = WIDTH_;
  u64 position;
  Homes homes;
  float* state;

  DEVICE float get(int index) const { return load_state(place(index, 0)); }
  DEVICE void set(int index, float value) const {
#pragma unroll 8
    for (int copy = 0; copy < Homes::COPIES; copy++) *place(index, copy) = value;
  }

 private:
  DEVICE float* place(int index, int copy) const {
    return state + 4 * u64(homes.of(index / 4, 0, copy)) + index % 4;
  }
};
