#include "samples/files.hpp"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <set>

#include "samples/arguments.hpp"

namespace dnncuda::samples {
namespace {

namespace fs = std::filesystem;

bool looks_like_photo(const fs::directory_entry& entry) {
  // Some of these OpenCV may not read. They are then named as skipped, which is better than passing over them.
  static const std::set<std::string> extensions{".avif", ".bmp",  ".exr", ".gif", ".heic", ".jfif", ".jp2",
                                                ".jpe",  ".jpeg", ".jpg", ".jxl", ".pam",  ".pbm",  ".pgm",
                                                ".png",  ".pnm",  ".ppm", ".tif", ".tiff", ".webp"};
  const fs::path& path = entry.path();
  return !entry.is_directory() && path.filename().string()[0] != '.' &&
         extensions.count(cv::toLowerCase(path.extension().string())) != 0;
}

/// What is transparent counts as white, whatever colour is stored under it.
cv::Mat on_white(const cv::Mat& with_alpha) {
  cv::Mat pixels;
  const double full = with_alpha.depth() == CV_16U ? 65535 : (with_alpha.depth() == CV_8U ? 255 : 1);
  with_alpha.convertTo(pixels, CV_8U, 255 / full);
  cv::cvtColor(pixels, pixels, cv::COLOR_RGBA2mRGBA);
  cv::Mat white_share;
  cv::extractChannel(pixels, white_share, 3);
  cv::cvtColor(255 - white_share, white_share, cv::COLOR_GRAY2BGR);
  cv::cvtColor(pixels, pixels, cv::COLOR_BGRA2BGR);
  return pixels + white_share;
}

cv::Mat decode(const fs::path& path) {
  if (!fs::is_regular_file(path)) throw BadInput("there is no such file");
  // JPEG has no alpha, and only IMREAD_COLOR turns a photo as its EXIF data says.
  if (std::ifstream(path, std::ios::binary).get() != 0xff) {
    cv::Mat stored = cv::imread(path, cv::IMREAD_UNCHANGED);
    if (!stored.empty() && stored.channels() == 4) return on_white(stored);
  }
  cv::Mat photo = cv::imread(path, cv::IMREAD_COLOR);
  if (photo.empty()) throw BadInput("it is not an image that OpenCV can read");
  return photo;
}

}  // namespace

std::vector<fs::path> find_photos(const std::vector<fs::path>& paths) {
  std::vector<fs::path> photos;
  for (const fs::path& path : paths) {
    if (!fs::is_directory(path)) {
      photos.push_back(path);
      continue;
    }
    std::set<fs::path> found;
    std::copy_if(fs::recursive_directory_iterator(path), {}, std::inserter(found, found.end()), looks_like_photo);
    if (found.empty()) throw BadInput("there is no photo in " + path.string());
    photos.insert(photos.end(), found.begin(), found.end());
  }
  return photos;
}

cv::Mat read_photo(const fs::path& path) {
  try {
    return decode(path);
  } catch (const cv::Exception& error) {
    throw BadInput(cause_of(error));
  }
}

}  // namespace dnncuda::samples
