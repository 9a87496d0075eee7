// The tileops device library: header-only C++17, the same source under nvcc and HIP.
#pragma once

#include <tileops/access.h>
#include <tileops/arithmetic.h>
#include <tileops/atomics.h>
#include <tileops/bits.h>
#include <tileops/divisor.h>
#include <tileops/half.h>
#include <tileops/launch.h>
#include <tileops/tile.h>
#include <tileops/tile_arithmetic.h>
#include <tileops/wave.h>
