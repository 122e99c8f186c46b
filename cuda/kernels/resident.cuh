// The frame of the resident kernel: taking requests, and getting ready for the next tick.
//
// After a tick, a team expects the same stream's next. It keeps that stream's rings in shared memory, if they
// fit, and does at once all that needs no tick. Should another come, it does that work again for that one. A
// team whose streams take turns gives up expecting, since the work would only delay them. All blocks see the
// same requests, so they decide alike.

struct Resident {
  const int worker = block_index() % WORKERS;
  const bool has_mailbox = worker == 0 && warp_index() == 0;
  // A tick's scratch. The request arrives in it, so its inputs need no copy.
  float* const row = shared_memory() + ROW_AT;
  const float* vectors;
  uint4* const states;
  Link link;
  Lease lease;
  Mailbox mailbox;

  u32 command;
  // The stream that had the last tick, or is about to have one.
  u32 slot = NO_SLOT;
  uint4* state = nullptr;
  u64 position = 0;
  // Whether to work ahead for that stream and position, and whether their tick has already come.
  bool is_expecting = false;
  bool has_tick = false;
  bool has_changed_stream = false;

  DEVICE Resident(const Arguments& arguments)
      : vectors(arguments.vectors + worker % SHARDS * VECTORS_LEN),
        states(arguments.states),
        link(arguments.relays + BOARD_WORDS + team_index() * RELAY_WORDS),
        lease(arguments) {
    mailbox.words = arguments.mailboxes + team_index() * MAILBOX_WORDS;
  }

  // Does all that need not wait for the first tick. False if the team has to sit this lease out.
  DEVICE bool open(const Arguments& arguments) {
    const bool is_first_thread = has_mailbox && lane_index() == 0;
    if (is_first_thread) store_word(arguments.mailboxes + LEASE_AT, arguments.lease);
    lease.arrive();
    const Header expected = {0, lease.expected_slot(), lease.expected_position()};
    is_expecting = expected.slot != NO_SLOT;
    if (is_expecting) turn_to(expected);
    if (has_mailbox) mailbox.open();
    if (CACHES_VECTORS) {
      float* copy = shared_memory() + VECTORS_AT;
      each<VECTORS_LEN / 4>([&](int quad) { quad_at(copy, quad) = quad_at(vectors, quad); });
      vectors = copy;
    }
    if (!lease.has_whole_team()) return false;
    if (is_first_thread && !lease.has_ended()) store_word(mailbox.words + ON_TIME_AT, 1);
    return true;
  }

  template <class Format, int GROUPS, int ROWS, int WIDTH>
  DEVICE auto ring(int at) const {
    using Bits = typename Format::Bits;
    return Ring<RingShape<Format, GROUPS, ROWS, WIDTH>, CACHES_STATE>{
        {position}, aligned<Bits>(state + at), aligned<Bits>(shared_memory() + STATE_AT + 4 * at)};
  }
  // A ring of one row, which each tick replaces.
  template <int WIDTH>
  DEVICE auto memory(int at) const {
    return ring<F32, 1, 1, WIDTH>(at);
  }

  static DEVICE float* request() { return shared_memory() + REQUEST_AT; }

  DEVICE Header next_request() {
    if (has_mailbox) {
      const bool has_request = mailbox.take(request(), lease);
      warp_sync();
      if (!has_request && lane_index() == 0) request()[0] = as_float(COMMAND_LEAVE);
      warp_sync();
      link.announce(request());
    }
    link.hear(request());
    const Header header = Header::at(request());
    command = header.command;
    return header;
  }

  // Waits for a request, and returns true if it is a tick for which the work ahead has been done. Otherwise
  // `command` says what came, and a tick is kept for the next call.
  template <bool WORKS_AHEAD>
  DEVICE bool begin() {
    if (has_tick) {
      has_tick = false;
      return true;
    }
    const Header header = next_request();
    mark_cycles(0);
    has_changed_stream = false;
    const bool is_tick = command == COMMAND_TICK;
    if (is_tick & is_expecting & (header.slot == slot) & (header.position == position)) return true;
    if (!is_tick) return false;
    if (CACHES_STATE && header.slot != slot) count_cold_request(lease.board);
    has_changed_stream = header.slot != slot && slot != NO_SLOT;
    turn_to(header);
    block_sync();
    is_expecting = true;
    has_tick = WORKS_AHEAD;
    return !WORKS_AHEAD;
  }

  DEVICE void end() {
    position++;
    is_expecting = !has_changed_stream;
    block_sync();
  }

  DEVICE void answer(const float* outputs) const {
    if (has_mailbox) mailbox.answer(outputs);
  }

  // Answers once every block's writes can be seen from outside, where the rings may then be read or changed.
  DEVICE void flush() {
    slot = NO_SLOT;
    is_expecting = false;
    fence();
    link.meet();
    fence();
    answer(row);
  }

  // Copies a slot's state to the address that the request gives in place of the position.
  DEVICE void copy_slot() {
    const Header header = Header::at(request());
    // A block reads only what it has written itself.
    const uint4* from = states + (u64(header.slot) * WORKERS + worker) * STATE_PACKS;
    copy_packs(from, reinterpret_cast<uint4*>(header.position) + u64(worker) * STATE_PACKS);
  }

  DEVICE void leave() const {
    if (has_mailbox && lane_index() == 0) lease.end(slot, position);
    link.leave();
  }

  DEVICE void turn_to(const Header& header) {
    state = states + (u64(header.slot) * SHARDS + worker % SHARDS) * STATE_PACKS;
    if (CACHES_STATE && header.slot != slot) copy_packs(state, aligned<uint4>(shared_memory() + STATE_AT));
    slot = header.slot;
    position = header.position;
  }

  static DEVICE void copy_packs(const uint4* state, uint4* copy) {
    constexpr int MAX_LOADS = 8;
    constexpr int AT_ONCE = most(1, least(MAX_LOADS, ceil_div(STATE_PACKS, THREADS)));
#pragma unroll 1
    for (int first = thread_index(); first < STATE_PACKS; first += AT_ONCE * THREADS) {
      uint4 packs[AT_ONCE];
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++)
        packs[i] = load_state(state + least(first + i * THREADS, STATE_PACKS - 1));
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++)
        if (first + i * THREADS < STATE_PACKS) copy[first + i * THREADS] = packs[i];
    }
  }
};
