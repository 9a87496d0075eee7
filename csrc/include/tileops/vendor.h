// The one layer that knows who made the GPU. Each header defines the same few primitives in
// tileops::vendor, on 32- and 64-bit words; the rest of the library is written once on top.
#pragma once

#if defined(TILEOPS_VENDOR_HEADER)
#include TILEOPS_VENDOR_HEADER
#elif defined(__HIP__)
#include <tileops/vendor/hip.h>
#elif defined(__CUDACC__)
#include <tileops/vendor/cuda.h>
#else
#error "The tileops device library needs a CUDA or HIP compiler."
#endif
