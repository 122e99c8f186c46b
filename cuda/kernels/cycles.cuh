// Counts the cycles that the first block spends in each stage, where the kernel is built to. Otherwise it is
// no code.
//
// One thread notes the clock in shared memory between stages. After the answer has gone, the differences are
// added to the board.

DEVICE u32* cycle_marks() { return aligned<u32>(shared_memory() + MARKS_AT); }
DEVICE bool counts_cycles() { return COUNTED_PARTS > 0 && block_index() == 0; }

// The start of part `index`, which is the end of the one before it.
DEVICE void mark_cycles(int index) {
  if (counts_cycles() && thread_index() == 0) cycle_marks()[index] = now_cycles();
}

// A request that had to fetch its stream's rings first.
DEVICE void count_cold_request(u64* board) {
  if (counts_cycles() && thread_index() == 0) add_to_word(board + BOARD_COLD_REQUESTS_AT, 1);
}

DEVICE void add_up_cycles(u64* board) {
  if (!counts_cycles()) return;
  block_sync();
  if (thread_index() == 0) add_to_word(board + BOARD_REQUESTS_AT, 1);
  each<COUNTED_PARTS>([&](int part) {
    add_to_word(board + BOARD_CYCLES_AT + part, cycle_marks()[part + 1] - cycle_marks()[part]);
  });
}
