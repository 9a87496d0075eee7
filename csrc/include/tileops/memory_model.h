// The terms in which an atomic states its guarantees.
#pragma once

namespace tileops {

enum class MemoryOrder { kRelaxed, kAcquire, kRelease, kAcqRel };

// The threads against which an access is atomic and ordered.
enum class MemoryScope { kBlock, kDevice, kSystem };

enum class AtomicOp { kAdd, kMin, kMax, kAnd, kOr, kXor, kXchg };

}  // namespace tileops
