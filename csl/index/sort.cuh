// A stable sort of each row of a tensor, which keeps only the head of the order. TopK, suppression and the scatter
// that combines are built on it.
#pragma once

#include "csl/index/common.cuh"

namespace dnncuda::csl::nn {

/// Rows are numbered as by rows_along().
struct SortedRows {
  /// Where the element of this rank stands in its row.
  __device__ __forceinline__ int place(std::int64_t row, int rank) const {
    return words[(row * kept + rank) * key_words];
  }

  const int* words;
  int key_words;
  int kept;
  const int* counts;  ///< For each row. They are less than `kept` only because of a threshold.
};

struct RowSort {
  AnyTensor x;  ///< Of any type and strides. NaN is greater than any number.
  int axis;
  bool largest_first;
  int kept;                          ///< From 1 to the length of a row, which is below 2^31.
  const float* threshold = nullptr;  ///< On the GPU. Only floats above it take part.
};

/// Memory that the sort's first kernel sets to zero, for a kernel after it. A memset in between would keep their
/// launches from overlapping.
struct Cleared {
  int* words = nullptr;
  std::int64_t count = 0;
};

class RowSorter {
 public:
  RowSorter(const RowSort& sort, WorkspaceLayout& workspace);

  SortedRows run(const Context& context, Cleared cleared = {}) const;

 private:
  template <class Key>
  SortedRows run_with(const Context& context, Cleared cleared) const;

  /// The sorted runs of each row after a launch.
  struct Level {
    std::int64_t runs;
    int capacity;
  };

  RowSort sort_;
  std::int64_t rows_;
  int tile_ = 1;
  std::vector<Level> levels_;
  void* keys_[2] = {};
  int* counts_[2] = {};
};

}  // namespace dnncuda::csl::nn
