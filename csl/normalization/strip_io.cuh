// The two ways in which the lanes of strips.cu get their rows, and put their results. In each turn a lane reads a row
// of x, and the means and dy of the row whose window that completes.
#pragma once

#include "csl/normalization/walk.cuh"

namespace dnncuda::csl::normalization::strips {

/// An operand's rows, and its planes in two loops.
template <class T>
struct Planes {
  T* data;
  const T* end;
  std::int64_t image_stride;
  std::int64_t channel_stride;
  std::int64_t row_stride;
};

template <class T>
struct Params {
  Formula formula;
  WalkGrid grid;
  Divisor channels;
  Planes<T> inputs[3];   ///< x, and those of the means and dy that there are.
  Planes<T> outputs[2];  ///< y or dx, and dmeans.
};

/// A group's share, and the lane's place in it.
template <class T, int Radius, bool Spatial, bool HasMeans, bool Backward>
struct Strip {
  using Element = T;
  static constexpr Walk kWalk = strip_walk(sizeof(T), Radius, Spatial, HasMeans, Backward);
  static_assert(kWalk.lanes == kLanes && kWalk.per_lane == kN);

  __device__ __forceinline__ explicit Strip(const Params<T>& params)
      : p(params),
        share(p.grid),
        image(share.image),
        channel(p.channels.take(image)),
        left(static_cast<int>(share.place)),
        place(static_cast<int>(threadIdx.x % kLanes) * kN - kWalk.halo) {}

  __device__ __forceinline__ int width() const { return static_cast<int>(p.grid.places); }
  __device__ __forceinline__ T* row_of(const Planes<T>& tensor, int row) const {
    return tensor.data + image * tensor.image_stride + channel * tensor.channel_stride + row * tensor.row_stride;
  }
  __device__ __forceinline__ int row_read(int input, int turn) const {
    return share.start() + turn - (input > 0 ? Radius : 0);
  }
  __device__ __forceinline__ int row_written(int output, int turn) const {
    return share.start() + turn - (output > 0 ? Radius : lag_of(Radius, Backward));
  }

  const Params<T>& p;
  Share<kLanes, kWalk.width(), lag_of(Radius, Backward)> share;
  std::int64_t image;
  std::int64_t channel;
  int left;
  int place;  ///< Of the lane's first column, from `left`.
};

/// Each group moves its own part of each row. Rows may have any stride.
template <class Own, bool EndsAligned>
class RowIo {
  using T = typename Own::Element;
  static constexpr Walk kWalk = Own::kWalk;

 public:
  /// Whether the caller must skip the rows before the group's share.
  static constexpr bool kCallerSkipsRows = true;

  __device__ __forceinline__ explicit RowIo(const Own& strip)
      : strip_(strip),
        read_from_(max(strip.left - kWalk.halo, 0)),
        readers_{reader(0), reader(1), reader(2)},
        writers_{writer(0), writer(1)} {}

  template <class Work>
  __device__ __forceinline__ void for_each_turn(Work work) {
    const auto request = [&](int slot, int turn) {
#pragma unroll
      for (int input = 0; input < kWalk.inputs; ++input)
        readers_[input].request(memory().input[input][slot].data, strip_.share.has(strip_.row_read(input, turn)));
    };
    walk<kLanes, kRing>(strip_.share.length, request, [&](int slot, int turn) { work(slot, turn, false); });
  }

  __device__ __forceinline__ void read(int input, int slot, int /*turn*/, float (&values)[kN]) {
    // Columns left of the plane wrap round to the zeros behind the run.
    const int at = (strip_.left + strip_.place - read_from_) & (kWalk.span() - 1);
    const T* run = readers_[input].take(memory().input[input][slot].data) + at;
#pragma unroll
    for (int i = 0; i < kN; ++i) values[i] = static_cast<float>(run[i]);
  }

  __device__ __forceinline__ void write(int output, int turn, float (&values)[kN], bool /*is_plain*/) {
    writers_[output].template put<1>(memory().output[output].run.data, strip_.place, values, strip_.p.formula.scales,
                                     strip_.share.has(strip_.row_written(output, turn)));
  }

 private:
  static constexpr int kRing = kWalk.ring();
  using Memory = Buffers<T, kWalk.span(), kRing, kWalk.inputs, kWalk.outputs>;
  using Reader = RunReader<T, kLanes, kWalk.span(), Behind::Zeros, EndsAligned>;
  static_assert(sizeof(Memory) == kWalk.shared_bytes());

  __device__ __forceinline__ static Memory& memory() { return Memory::template of_group<kLanes>(); }

  __device__ __forceinline__ Reader reader(int input) const {
    const Planes<T>& tensor = strip_.p.inputs[input];
    return {strip_.row_of(tensor, strip_.row_read(input, 0)) + read_from_, tensor.row_stride,
            min(strip_.left + kWalk.width() + kWalk.halo, strip_.width()) - read_from_, tensor.end};
  }
  __device__ __forceinline__ RunWriter<T, kLanes> writer(int output) const {
    const Planes<T>& tensor = strip_.p.outputs[output];
    return {strip_.row_of(tensor, strip_.share.first) + strip_.left, tensor.row_stride, strip_.share.count};
  }

  const Own& strip_;
  int read_from_;
  Reader readers_[3];
  RunWriter<T, kLanes> writers_[2];
};

/// The groups of all strips of a plane form a team, which moves a band of whole rows as one run. That takes far fewer
/// instructions. Rows have no gaps between them, inputs end on a vector boundary, and a block has whole teams.
template <class Own>
class BandIo {
  using T = typename Own::Element;
  static constexpr Walk kWalk = in_bands(Own::kWalk);
  static constexpr int kVector = kVectorOf<T>;
  static_assert(sizeof(T) == 2 && kBandRows % kWalk.ring() == 0);

 public:
  static constexpr bool kCallerSkipsRows = false;

  __device__ __forceinline__ explicit BandIo(const Own& strip)
      : strip_(strip),
        share_(strip.share),
        strips_(static_cast<int>(strip.p.grid.strips.value())),
        lane_(strip.left / kWalk.width() * kLanes + static_cast<int>(threadIdx.x % kLanes)),
        memory_(reinterpret_cast<T*>(dynamic_shared_memory() + (threadIdx.x - lane_) / kLanes * kWalk.shared_bytes())) {
    const int column = strip.left + strip.place;
    const int inside = column < 0 ? 0 : strip.width() - column;
    column_ = inside > 0 ? column : 0;
    writable_ = strip.place >= 0 && strip.place < kWalk.width() ? inside : 0;
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      masks_[i] = i < inside ? ~0U : 0;
      asm("" : "+r"(masks_[i]));  // Or they become predicates, of which there are too few.
    }
#pragma unroll
    for (int input = 0; input < kWalk.inputs; ++input)
      inputs_[input] = strip.row_of(strip.p.inputs[input], strip.row_read(input, 0));
#pragma unroll
    for (int output = 0; output < kWalk.outputs; ++output)
      outputs_[output] = strip.row_of(strip.p.outputs[output], strip.row_written(output, 0));
  }

  template <class Work>
  __device__ __forceinline__ void for_each_turn(Work work) {
    const Scales& scales = strip_.p.formula.scales;
    request(0);
    for (int base = 0; base < share_.length; base += kBandRows) {
      if (scales.prior != 0) load_priors(base);
      finish_copies();
      __syncthreads();
      request(base + kBandRows);
#pragma unroll
      for (int input = 0; input < kWalk.inputs; ++input)
        from_[input] = input_buffer(input, base) + phase_of<kVector>(band_at(inputs_[input], base)) + column_;
#pragma unroll
      for (int output = 0; output < kWalk.outputs; ++output)
        to_[output] = output_buffer(output) + phase_of<kVector>(band_at(outputs_[output], base)) + column_;
      const int end = min(base + kBandRows, share_.length);
      const auto work_on_band = [&](auto is_plain) {
#pragma unroll 1
        for (int turn = base; turn < end; turn += kWalk.ring()) {
#pragma unroll
          for (int slot = 0; slot < kWalk.ring(); ++slot) work(slot, turn + slot, is_plain);
        }
      };
      scales.plain ? work_on_band(std::true_type{}) : work_on_band(std::false_type{});
      __syncthreads();
#pragma unroll
      for (int output = 0; output < kWalk.outputs; ++output) flush(output, base);
    }
  }

  __device__ __forceinline__ void read(int input, int /*slot*/, int turn, float (&values)[kN]) {
    unsigned row_mask = share_.has(strip_.row_read(input, turn)) ? ~0U : 0;
    asm("" : "+r"(row_mask));
#pragma unroll
    for (int i = 0; i < kN; ++i)
      values[i] = unpack_pair<T>(Pack<T, 1>::load(from_[input] + i).word[0] & masks_[i] & row_mask, 0);
    from_[input] += strip_.width();
  }

  __device__ __forceinline__ void write(int output, int /*turn*/, float (&values)[kN], bool is_plain) {
    const Scales& scales = strip_.p.formula.scales;
    T* row = to_[output];
#pragma unroll
    for (int i = 0; i < kN && !is_plain; ++i) {
      values[i] *= scales.result;
      if (scales.prior != 0 && i < writable_) values[i] += scales.prior * static_cast<float>(row[i]);
    }
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      if (i < writable_) row[i] = static_cast<T>(values[i]);
    }
    to_[output] += strip_.width();
  }

 private:
  static constexpr int kBandElements = kWalk.band_bytes() / sizeof(T);
  static constexpr int kCopies = (kBandElements / kVector + kLanes - 1) / kLanes;  ///< By each lane.
  static constexpr int kStep = kLanes * kVector;

  /// The elements of a buffer that are moved.
  struct Part {
    int begin;
    int end;
    T* global;  ///< What the buffer's start stands for.
  };

  /// A lane's vectors of a Part. They lie kStep apart, at offsets that the compiler knows.
  struct Vectors {
    __device__ __forceinline__ Vectors(const Part& part, T* buffer, int lane) {
      const int first = (lane / kLanes * kCopies * kLanes + lane % kLanes) * kVector;
      begin = part.begin - first;
      end = part.end - first;
      shared = shared_address(buffer + first);
      std::size_t address = __cvta_generic_to_global(part.global + first);
      asm("" : "+r"(begin), "+r"(end), "+r"(shared), "+l"(address));  // Or it works out each address from the start.
      global = static_cast<T*>(__cvta_global_to_generic(address));
    }
    __device__ __forceinline__ T* buffer() const { return static_cast<T*>(__cvta_shared_to_generic(shared)); }

    int begin;
    int end;
    unsigned shared;
    T* global;
  };

  __device__ __forceinline__ T* band_at(T* first_band, int turn) const {
    return first_band + std::int64_t{turn} * strip_.width();
  }
  /// For the band's rows from `first` to before `last`.
  __device__ __forceinline__ Part part_of(T* band, int first, int last) const {
    const int phase = phase_of<kVector>(band);
    const int begin = phase + max(first, 0) * strip_.width();
    const int end = phase + min(last, kBandRows) * strip_.width();
    return {begin, last > max(first, 0) ? end : 0, band - phase};
  }
  __device__ __forceinline__ Part part_written(int output, int turn) const {
    const int row = strip_.row_written(output, turn);
    const int last = min(share_.first + strip_.p.grid.segment, share_.limit);
    const bool is_wanted = output == 0 || strip_.p.outputs[output].data != nullptr;
    return part_of(band_at(outputs_[output], turn), share_.first - row, is_wanted ? max(last - row, 0) : 0);
  }

  __device__ __forceinline__ T* buffer(int index) const { return memory_ + index * strips_ * kBandElements; }
  __device__ __forceinline__ T* input_buffer(int input, int turn) const {
    return buffer(2 * input + (turn / kBandRows & 1));
  }
  __device__ __forceinline__ T* output_buffer(int output) const { return buffer(2 * kWalk.inputs + output); }

  __device__ __forceinline__ void request(int turn) const {
    if (turn >= share_.length) return;
#pragma unroll
    for (int input = 0; input < kWalk.inputs; ++input) {
      const int row = strip_.row_read(input, turn);
      const Part part = part_of(band_at(inputs_[input], turn), -row, max(share_.limit - row, 0));
      const Vectors own(part, input_buffer(input, turn), lane_);
#pragma unroll
      for (int at = 0; at < kCopies * kStep; at += kStep) {
        if (at + kVector > own.begin && at < own.end)
          start_copy_or_zeros(own.shared + at * sizeof(T), own.global + at, true);
      }
    }
  }

  /// A blend finds the output's values in its buffer.
  __device__ __forceinline__ void load_priors(int turn) const {
    __syncthreads();
#pragma unroll
    for (int output = 0; output < kWalk.outputs; ++output) {
      const Part part = part_written(output, turn);
#pragma unroll 4
      for (int at = part.begin + lane_; at < part.end; at += strips_ * kLanes)
        output_buffer(output)[at] = part.global[at];
    }
  }

  __device__ __forceinline__ void flush(int output, int turn) const {
    const Part part = part_written(output, turn);
    const Vectors own(part, output_buffer(output), lane_);
#pragma unroll
    for (int at = 0; at < kCopies * kStep; at += kStep) {
      if (at >= own.begin && at + kVector <= own.end) Pack<T, kVector>::load(own.buffer() + at).store(own.global + at);
    }
    // The first lanes take the elements of a partial first vector, and the next lanes those of the last.
    const int bound = lane_ < kVector ? part.begin : part.end;
    const int edge = (bound & -kVector) + lane_ % kVector;
    if (lane_ < 2 * kVector && bound % kVector != 0 && edge >= part.begin && edge < part.end)
      part.global[edge] = output_buffer(output)[edge];
  }

  const Own& strip_;
  const decltype(Own::share)& share_;
  int strips_;
  int lane_;   ///< In the team.
  T* memory_;  ///< The team's: two buffers for each input, and one for each output.
  int column_ = 0;
  int writable_ = 0;         ///< So many of the lane's columns, or more than all.
  unsigned masks_[kN] = {};  ///< Zero for a column outside the plane.
  /// Where each operand's first band would start, if all its rows existed.
  T* inputs_[kWalk.inputs] = {};
  T* outputs_[kWalk.outputs] = {};
  const T* from_[kWalk.inputs] = {};
  T* to_[kWalk.outputs] = {};
};

}  // namespace dnncuda::csl::normalization::strips
