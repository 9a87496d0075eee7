// Adds rows to a target with Hopper's copy engine. A lane takes one piece of one row: it has the
// piece copied to shared memory, and from there added to the target's row.
extern "C" __global__ void add_rows(char* target, const long long* index, const char* rows,
                                    int count, int row_bytes, int piece_bytes, int lanes) {
  extern __shared__ __align__(128) char shared[];
  const unsigned lane = threadIdx.x % 32, own = threadIdx.x / 32 * lanes + lane;
  const unsigned owners = blockDim.x / 32 * lanes;
  const unsigned pieces = (row_bytes + piece_bytes - 1) / piece_bytes;
  const unsigned item = blockIdx.x * owners + own;
  const long long row = item / pieces;
  if (lane >= lanes || row >= count) return;
  const int first = item % pieces * piece_bytes, bytes = min(piece_bytes, row_bytes - first);
  const auto start = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  const unsigned piece = start + own * piece_bytes;
  const unsigned barrier = start + owners * piece_bytes + own * 8;
  asm volatile(
      "mbarrier.init.shared.b64 [%0], 1;"
      "fence.proxy.async.shared::cta;"
      "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %3;"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];"
      :
      : "r"(barrier), "r"(piece), "l"(rows + row * row_bytes + first), "r"(bytes)
      : "memory");
  char* destination = target + index[row] * row_bytes + first;
  asm volatile(
      "{ .reg .pred done;"
      "waiting: mbarrier.try_wait.parity.shared.b64 done, [%0], 0;"
      "@!done bra waiting; }"
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add." ELEMENT
      " [%2], [%1], %3;"
      "cp.async.bulk.commit_group;"
      "cp.async.bulk.wait_group.read 0;"
      :
      : "r"(barrier), "r"(piece), "l"(destination), "r"(bytes)
      : "memory");
}
