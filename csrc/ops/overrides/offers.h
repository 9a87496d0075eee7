// The overrides, each named for the stock op whose arguments it takes.
#pragma once

#include "ops/overrides/stock_call.h"

namespace torch_tileops::ops::overrides {

// updates.cpp
Offer scatter_add(const StockCall& call);
Offer scatter_reduce(const StockCall& call);
Offer scatter(const StockCall& call);
Offer index_add(const StockCall& call);
Offer index_reduce(const StockCall& call);
Offer index_fill(const StockCall& call);
Offer index_put(const StockCall& call);

// look_ups.cpp
Offer gather(const StockCall& call);
Offer index_select(const StockCall& call);
Offer index(const StockCall& call);
Offer embedding(const StockCall& call);

// embeddings.cpp
Offer embedding_backward(const StockCall& call);
Offer embedding_bag_backward(const StockCall& call);

// counts.cpp
Offer bincount(const StockCall& call);
Offer histc(const StockCall& call);

// segments.cpp
Offer segment_reduce(const StockCall& call);

}  // namespace torch_tileops::ops::overrides
