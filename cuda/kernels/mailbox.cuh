// The card's end of mailbox.rs. Only the first warp of a team's first block uses it.

// The first quad of a request, and of each row of a batch. As `header` in protocol.rs.
struct Header {
  u32 command;
  u32 slot;
  u64 position;

  static DEVICE Header at(const float* numbers) {
    const uint4 words = *aligned<uint4>(numbers);
    return {words.x, words.y, u64(words.w) << 32 | words.z};
  }
};

struct Mailbox {
  // How long a team that has no streams stays off the bus between looks.
  static constexpr u32 UNUSED_NAP_NS = 10000;

  u64* words;
  u32 served;  // lane i has the last sequence number that box i answered
  u32 sequence;
  int box;
  int watched = 0;
  bool has_looked = false;

  DEVICE u64* answer_words(int index) const { return words + ANSWERS_AT + index * ANSWER_STRIDE; }

  // The answers themselves say how far the last lease got, so no tick is lost or taken twice.
  DEVICE void open() { served = stamp_of(load_word(answer_words(lane_index() % BOXES))); }

  // Copies the next request to `request`, or returns false when it is time to leave. Box 0 is read whole at
  // each look. Another is read only once its flag shows a new request, and they take turns.
  DEVICE bool take(float* request, Lease& lease) {
    const int lane = lane_index();
    lease.set_busy(false);
    for (;; polled()) {
      if (has_looked && watched == 0 && lease.is_over()) return false;
      has_looked = true;
      box = watched;
      sequence = from_lane(served, box) + 1;
      const u64 flag = load_word(words + lane % BOXES);
      lease.look();
      u32 stale = 0;
      each<REQUEST_LEN / 2, 32>(lane, [&](int pair) {
        u64 first;
        u64 second;
        load_words(words + REQUESTS_AT + box * REQUEST_STRIDE + 2 * pair, first, second);
        request[2 * pair] = value_of(first);
        request[2 * pair + 1] = value_of(second);
        stale |= (stamp_of(first) ^ sequence) | (stamp_of(second) ^ sequence);
      });
      const u32 flagged = ballot(lane > box && lane < BOXES && stamp_of(flag) == served + 1);
      watched = flagged ? lowest_bit(flagged) : 0;
      if (!ballot(stale)) break;
      // Box 0 needs no flag, so its word is the team's control.
      const u32 control = from_lane(flag, 0);
      if (control == CONTROL_STOP) return false;
      if (control == CONTROL_UNUSED) nap(UNUSED_NAP_NS);
    }
    if (lane == box) served = sequence;
    lease.set_busy(true);
    return true;
  }

  DEVICE void answer(const float* outputs) const {
    each<OUTPUTS, 32>(lane_index(),
                      [&](int i) { store_word(answer_words(box) + i, stamped(outputs[i], sequence)); });
  }
};
