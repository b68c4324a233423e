// Holds a detector's result against the CPU's.
//
// Two right backends may keep different boxes: of two with like scores that overlap, or of one whose score or overlap
// lies at a threshold. So the result is not compared with the CPU's result. It must be one that thresholding and greedy
// suppression could have made of the CPU's candidates, had their numbers been off by no more than the tolerance.
#pragma once

#include <gtest/gtest.h>

#include <limits>
#include <opencv2/core.hpp>
#include <vector>

namespace dnncuda::test {

struct Detection {
  int label = 0;
  float score = 0;
  cv::Rect2f box;
};

using Detections = std::vector<Detection>;

/// How a detector chooses among its candidates.
struct Selection {
  float least_score = 0;
  /// A box is dropped if its intersection over union with a better one is greater.
  float most_overlap = 1;
  bool across_classes = false;
  std::size_t most_boxes = std::numeric_limits<std::size_t>::max();
};

struct Tolerance {
  float score = 0;
  /// For each edge of a box, as a share of its longer side.
  float edge = 0;
  /// More for each edge, where boxes are rounded to pixels.
  float rounding = 0;
};

Tolerance tolerance_of(int target);

/// `candidates` are the CPU's boxes before suppression, down to the least score less the tolerance.
/// It fails too if none of them is clearly above the least score, as there would be nothing to compare.
testing::AssertionResult is_selected_from(const Detections& actual, const Detections& candidates,
                                          const Selection& selection, const Tolerance& tolerance);

cv::Rect2f box_of_corners(const float* left_top_right_bottom);
cv::Rect2f box_around(const float* x_y_width_height);

}  // namespace dnncuda::test
