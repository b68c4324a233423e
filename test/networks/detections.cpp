#include "test/networks/detections.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/dnn.hpp>

namespace dnncuda::test {
namespace {

std::ostream& operator<<(std::ostream& out, const Detection& detection) {
  return out << "class " << detection.label << " with score " << detection.score << " at " << detection.box;
}

template <class... Parts>
testing::AssertionResult failure(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  return testing::AssertionFailure() << message.str();
}

float margin_of(const cv::Rect2f& box, const Tolerance& tolerance) {
  return tolerance.edge * std::max(box.width, box.height) + tolerance.rounding;
}

/// The greatest difference as a share of its tolerance.
float mismatch(const Detection& actual, const Detection& candidate, const Tolerance& tolerance) {
  if (actual.label != candidate.label) return HUGE_VALF;
  const cv::Point2f start = actual.box.tl() - candidate.box.tl();
  const cv::Point2f end = actual.box.br() - candidate.box.br();
  float worst = std::abs(actual.score - candidate.score) / tolerance.score;
  for (const float shift : {start.x, start.y, end.x, end.y}) {
    if (std::isnan(shift)) return HUGE_VALF;
    if (shift != 0) worst = std::max(worst, std::abs(shift) / margin_of(candidate.box, tolerance));
  }
  return std::isnan(worst) ? HUGE_VALF : worst;
}

cv::Rect2f grown(const cv::Rect2f& box, float margin) {
  return {box.x - margin, box.y - margin, std::max(box.width + 2 * margin, 0.0F),
          std::max(box.height + 2 * margin, 0.0F)};
}

/// The greatest intersection over union that `moving` can have with `fixed` when its edges move by up to `margin`.
float overlap(const cv::Rect2f& fixed, const cv::Rect2f& moving, float margin) {
  const cv::Rect2f least = grown(moving, -margin);
  const float both = fixed.area() + least.area() - (fixed & least).area();
  return both > 0 ? (fixed & grown(moving, margin)).area() / both : 0;
}

bool compete(const Detection& a, const Detection& b, const Selection& selection) {
  return selection.most_overlap < 1 && (selection.across_classes || a.label == b.label);
}

bool may_be_dropped(const Detection& candidate, const Detections& kept, const Selection& selection,
                    const Tolerance& tolerance) {
  const auto may_be_better = [&](const Detection& other) { return other.score >= candidate.score - tolerance.score; };
  if (kept.size() == selection.most_boxes && std::all_of(kept.begin(), kept.end(), may_be_better)) return true;
  return std::any_of(kept.begin(), kept.end(), [&](const Detection& other) {
    return compete(other, candidate, selection) && may_be_better(other) &&
           overlap(other.box, candidate.box, margin_of(candidate.box, tolerance)) >= selection.most_overlap;
  });
}

}  // namespace

Tolerance tolerance_of(int target) {
  return target == cv::dnn::DNN_TARGET_CUDA_FP16 ? Tolerance{0.02F, 0.02F} : Tolerance{0.0002F, 0.0002F};
}

testing::AssertionResult is_selected_from(const Detections& actual, const Detections& candidates,
                                          const Selection& selection, const Tolerance& tolerance) {
  if (actual.size() > selection.most_boxes) return failure(actual.size(), " boxes are too many");
  std::vector<bool> found(candidates.size());
  for (auto box = actual.begin(); box != actual.end(); ++box) {
    if (box->score < selection.least_score) return failure(*box, " is under the threshold");
    std::size_t nearest = 0;
    float least = HUGE_VALF;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      const float own = found[i] ? HUGE_VALF : mismatch(*box, candidates[i], tolerance);
      if (own < least) nearest = i;
      least = std::min(least, own);
    }
    if (least == HUGE_VALF) return failure("the CPU has nothing like ", *box);
    if (least > 1) return failure("the CPU does not have ", *box, "; its nearest is ", candidates[nearest]);
    found[nearest] = true;
    for (auto other = actual.begin(); other != box; ++other) {
      if (compete(*box, *other, selection) && overlap(other->box, box->box, 0) > selection.most_overlap + 1e-4F) {
        return failure(*box, " overlaps ", *other);
      }
    }
  }

  bool any_is_clear = false;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (candidates[i].score <= selection.least_score + tolerance.score) continue;
    any_is_clear = true;
    if (!found[i] && !may_be_dropped(candidates[i], actual, selection, tolerance)) {
      return failure(candidates[i], " is missing");
    }
  }
  return any_is_clear ? testing::AssertionSuccess() : failure("the CPU detects nothing to compare with");
}

cv::Rect2f box_of_corners(const float* left_top_right_bottom) {
  const float* v = left_top_right_bottom;
  return {v[0], v[1], v[2] - v[0], v[3] - v[1]};
}

cv::Rect2f box_around(const float* x_y_width_height) {
  const float* v = x_y_width_height;
  return {v[0] - v[2] / 2, v[1] - v[3] / 2, v[2], v[3]};
}

}  // namespace dnncuda::test
