// What a derivative keeps of a call, taken apart into tensors, sizes and options. Autograd saves
// the tensors; compiled autograd makes the sizes inputs of its graph, and the options its cache
// key.
//
// A struct names all that it keeps in one method, which both takes it apart and restores it:
//
//   void fields(auto& archive) {
//     archive.operand("src", src);
//     archive.values(shape, reduce);
//   }
#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "ops/checks/index.h"

namespace torch_tileops::ops {

struct Record {
  c10::SmallVector<const char*, 8> names;  // Of the tensors, which are kept elsewhere.
  c10::SmallVector<c10::SymInt, 16> sizes;
  c10::SmallVector<int64_t, 24> options;
};

// An index that outlives its call. It is kept as it was given, at its own width and not expanded.
struct KeptIndex {
  Tensors parts, plan;
  bool is_tuple = false;

  KeptIndex() = default;
  KeptIndex(const IndexRef& index)
      : parts(index.parts.vec()), plan(index.plan.vec()), is_tuple(index.is_tuple) {}

  IndexRef ref() const { return {parts, is_tuple, plan}; }

  void fields(auto& archive, const char* name = "index", const char* plan_name = "plan") {
    archive.operand(name, parts);
    archive.operand(plan_name, plan);
    archive.values(is_tuple);
  }
};

class RecordWriter {
 public:
  RecordWriter(Record& record, Tensors& tensors) : record_(record), tensors_(tensors) {}

  // It may be undefined.
  void operand(const char* name, const Tensor& tensor) {
    record_.names.push_back(name);
    tensors_.push_back(tensor);
  }

  void operand(const char* name, const Tensors& list) {
    write(list.size());
    for (const Tensor& tensor : list) operand(name, tensor);
  }

  void values(const auto&... fields) { (write(fields), ...); }

 private:
  template <class Option>
  void write(Option option) {
    record_.options.push_back(static_cast<int64_t>(option));
  }
  void write(double number) { write(std::bit_cast<int64_t>(number)); }
  void write(std::optional<bool> flag) { write(flag ? static_cast<int>(*flag) : -1); }
  void write(const Shape& shape) {
    write(shape.size());
    record_.sizes.append(shape.begin(), shape.end());
  }

  Record& record_;
  Tensors& tensors_;
};

class RecordReader {
 public:
  RecordReader(const Record& record, TensorList tensors)
      : tensor_(tensors.begin()), size_(record.sizes.begin()), option_(record.options.begin()) {}

  void operand(const char* /*name*/, Tensor& tensor) { tensor = *tensor_++; }

  void operand(const char* name, Tensors& list) {
    list.resize(*option_++);
    for (Tensor& tensor : list) operand(name, tensor);
  }

  void values(auto&... fields) { (read(fields), ...); }

 private:
  template <class Option>
  void read(Option& option) {
    option = static_cast<Option>(*option_++);
  }
  void read(double& number) { number = std::bit_cast<double>(*option_++); }
  void read(std::optional<bool>& flag) {
    const int64_t code = *option_++;
    flag = code < 0 ? std::nullopt : std::optional(code == 1);
  }
  void read(Shape& shape) {
    const int64_t rank = *option_++;
    shape.assign(size_, size_ + rank);
    size_ += rank;
  }

  const Tensor* tensor_;
  const c10::SymInt* size_;
  const int64_t* option_;
};

template <class Kept>
Kept restored(const Record& record, TensorList tensors) {
  Kept kept{};
  RecordReader reader(record, tensors);
  kept.fields(reader);
  return kept;
}

}  // namespace torch_tileops::ops
