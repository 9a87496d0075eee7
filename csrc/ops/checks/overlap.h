// Whether a tensor can be written safely. The tests are exact, so interleaved views such as two
// columns of one matrix pass.
#pragma once

#include <ATen/core/Tensor.h>

#include <string>

namespace torch_tileops::ops {

// Also true if that is too hard to tell.
bool overlaps_itself(const at::Tensor& tensor);

void check_no_self_overlap(const char* name, const at::Tensor& written);
void check_no_overlap(const char* name, const at::Tensor& written, const std::string& other_name,
                      const at::Tensor& other);

}  // namespace torch_tileops::ops
