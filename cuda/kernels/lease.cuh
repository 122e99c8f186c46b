// The start and the end of one launch of the resident kernel.
//
// The next launch starts only when every team has left this one, and until then a team that has left answers
// nothing. So the teams leave together, and choose a moment at which none is in the middle of a tick. They
// agree on it through the board: a few words in global memory, laid out in board.rs.

// As `Arguments` in protocol.rs.
struct Arguments {
  const uint4* weights;
  const float* vectors;
  uint4* states;
  u64* mailboxes;
  u64* relays;
  uint4* entries;
  u64 lease_ns;
  // The rest but the last is a burst's.
  const float* inputs;
  float* answers;
  float* aside;
  u64 position;
  u32 slot;
  u32 rows;
  u32 part;
  u32 lease;
};

constexpr u32 NO_SLOT = ~0u;

DEVICE int team_index() { return block_index() / WORKERS; }

struct Lease {
  // Under a steady load there is no quiet moment, so the lease then ends this fraction late.
  static constexpr int OVERTIME_DIVISOR = 8;
  // A card starts a cluster's blocks together. Others start as room comes free, which may be never.
  static constexpr bool NEEDS_ROLL_CALL = WORKERS > CLUSTER;
  static constexpr u64 ROLL_CLOSED = 1ull << 32;
  // Blocks that have room start within this many turns of each other, however short the lease.
  static constexpr int MIN_ROLL_TURNS = 64;

  u64* const board;
  const u64 started_ns = now_ns();
  const u64 length_ns;
  const u32 number;
  u32 seen = 0;  // in the warp that has the mailbox, lane i has what it last saw of the board's word i

  DEVICE Lease(const Arguments& arguments)
      : board(arguments.relays), length_ns(arguments.lease_ns), number(arguments.lease) {}

  // A team has two rolls, used in turn, so that each lease can clear the next one's.
  DEVICE u64* roll(u32 lease) const { return board + BOARD_ROLLS_AT + 2 * team_index() + lease % 2; }
  DEVICE bool has_ended() const { return load_word(board + BOARD_ENDED_AT) == number; }

  DEVICE void arrive() const {
    if (!NEEDS_ROLL_CALL || thread_index() != 0) return;
    add_to_word(roll(number), 1);
    if (block_index() % WORKERS == 0) store_word(roll(number + 1), 0);
  }

  // Waits for the whole team to arrive, or closes the roll once the lease is over. A roll is closed only
  // while it is short, and in one step, so every block of the team comes to the same answer.
  DEVICE bool await_roll() const {
    for (int turns = 0;; turns++, polled()) {
      const u64 arrived = load_word(roll(number));
      if (arrived == WORKERS || arrived >= ROLL_CLOSED) return arrived == WORKERS;
      if (turns >= MIN_ROLL_TURNS && (has_ended() || now_ns() - started_ns >= length_ns))
        replace_word(roll(number), arrived, arrived | ROLL_CLOSED);
    }
  }

  // Also a barrier for the block.
  DEVICE bool has_whole_team() const {
    float* verdict = shared_memory() + VERDICT_AT;
    if (NEEDS_ROLL_CALL && thread_index() == 0) *verdict = await_roll();
    block_sync();
    return !NEEDS_ROLL_CALL || *verdict != 0;
  }

  DEVICE void set_busy(bool is_busy) {
    if (lane_index() == team_index()) store_word(board + lane_index(), seen = is_busy);
  }
  DEVICE void look() { seen = load_word(board + lane_index()); }

  DEVICE bool is_over() const {
    const bool is_any_busy = ballot(lane_index() < MAX_TEAMS && seen);
    const u64 allowed_ns = length_ns + (is_any_busy ? length_ns / OVERTIME_DIVISOR : 0);
    return ballot((lane_index() == BOARD_ENDED_AT && seen == number) || now_ns() - started_ns >= allowed_ns);
  }

  // Leaves word of the tick that the team expects next, so that the next lease can get ready for it. The slot
  // is stored plus one, so that a new board's zero is `NO_SLOT`.
  DEVICE void end(u32 slot, u64 position) const {
    store_word(board + BOARD_ENDED_AT, number);
    store_word(board + BOARD_SLOTS_AT + team_index(), slot + 1);
    store_word(board + BOARD_POSITIONS_AT + team_index(), position);
  }
  DEVICE u32 expected_slot() const { return u32(load_word(board + BOARD_SLOTS_AT + team_index())) - 1; }
  DEVICE u64 expected_position() const { return load_word(board + BOARD_POSITIONS_AT + team_index()); }
};
