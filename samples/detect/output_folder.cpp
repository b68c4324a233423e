#include "samples/detect/output_folder.hpp"

#include <fstream>
#include <opencv2/imgcodecs.hpp>
#include <utility>

#include "samples/arguments.hpp"

namespace dnncuda::detect {
namespace {

namespace fs = std::filesystem;
using samples::BadInput;

constexpr const char* kMark = ".detected";

/// One spelling for each entry of a folder. If the entry is a link, it is not followed.
fs::path entry_of(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored).parent_path(), ignored) / path.filename();
}

}  // namespace

OutputFolder::OutputFolder(fs::path folder, const std::vector<fs::path>& photos) : folder_(std::move(folder)) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) throw BadInput("cannot make the folder \"" + folder_.string() + "\": " + error.message());
  for (const fs::path& photo : photos) taken_.insert({entry_of(photo), fs::weakly_canonical(photo, error)});
}

bool OutputFolder::is_result(const fs::path& path) { return path.stem().extension() == kMark; }

fs::path OutputFolder::write(const fs::path& photo, const cv::Mat& picture) {
  const std::string given = cv::toLowerCase(photo.extension().string());
  const std::string extension = given == ".jpg" || given == ".jpeg" ? ".jpg" : ".png";
  fs::path path;
  int number = 1;
  do {
    path = folder_ / photo.stem();
    if (number > 1) path += '-' + std::to_string(number);
    path += kMark + extension;
    ++number;
  } while (!taken_.insert(entry_of(path)).second);

  std::vector<uchar> bytes;
  if (!cv::imencode(extension, picture, bytes)) throw BadInput("cannot encode " + path.string());
  // What has the name now may be a link to a photo, which must not be written through.
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(path, error))) fs::remove(path, error);
  if (fs::exists(fs::symlink_status(path, error))) throw BadInput("cannot replace " + path.string());
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()));
  file.close();
  if (!file) throw BadInput("cannot write " + path.string());
  return path;
}

}  // namespace dnncuda::detect
