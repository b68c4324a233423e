// dnncuda-check: will my model run on the GPU, and is it right?
#include <getopt.h>

#include <algorithm>
#include <array>
#include <iostream>

#include "dnncuda/dnncuda.hpp"
#include "modules/dnn/backend_loader.hpp"
#include "modules/dnn/graph_engine.hpp"
#include "modules/dnn/mats.hpp"
#include "samples/arguments.hpp"
#include "samples/check/declared_shapes.hpp"
#include "samples/check/judge.hpp"
#include "samples/check/report.hpp"

namespace dnncuda::check {
namespace {

using samples::BadInput;

constexpr const char* kUsage =
    R"(usage: dnncuda-check MODEL [CONFIG] [--shape 1x3x224x224]... [--fp16 | --tf32] [--plan | --profile] [--json]

Shows where each layer runs, then the error against OpenCV's CPU and both times.
  --shape   the shape of the next input; the default is what the model declares
  --fp16    check DNN_TARGET_CUDA_FP16 instead of DNN_TARGET_CUDA
  --tf32    check DNN_TARGET_CUDA with the option tf32
  --profile add each GPU node's time, its share, and how close it comes to the GPU's memory or arithmetic limit
  --plan    judge the placement alone, which needs no GPU
  --json    print JSON instead of a table
Exits with 0 if every layer is on the GPU and the outputs match, 1 if not, and 2 on bad input.
)";

struct Options {
  std::string model;
  std::string config;
  dnn::Shapes shapes;
  bool half = false;
  bool tf32 = false;
  bool profile = false;
  bool plan_only = false;
  bool json = false;
  bool help = false;
};

Options parse(int argc, char** argv) {
  const std::array<option, 9> known{{{"shape", required_argument, nullptr, 's'},
                                     {"fp16", no_argument, nullptr, 'f'},
                                     {"tf32", no_argument, nullptr, 't'},
                                     {"profile", no_argument, nullptr, 'r'},
                                     {"p", no_argument, nullptr, 'p'},  // Short for --plan, though it starts two names.
                                     {"plan", no_argument, nullptr, 'p'},
                                     {"json", no_argument, nullptr, 'j'},
                                     {"help", no_argument, nullptr, 'h'},
                                     {}}};
  Options options;
  for (int code = 0; (code = getopt_long(argc, argv, "h", known.data(), nullptr)) != -1;) {
    switch (code) {
      case 's':
        options.shapes.emplace_back(samples::parse_numbers<int>("--shape", optarg, 'x', "1x3x224x224"));
        break;
      case 'f':
        options.half = true;
        break;
      case 't':
        options.tf32 = true;
        break;
      case 'r':
        options.profile = true;
        break;
      case 'p':
        options.plan_only = true;
        break;
      case 'j':
        options.json = true;
        break;
      case 'h':
        options.help = true;
        return options;
      default:
        throw BadInput("see dnncuda-check --help");
    }
  }
  if (argc - optind < 1 || argc - optind > 2) throw BadInput(std::string("name a model\n") + kUsage);
  if (options.half && options.tf32) throw BadInput("--fp16 and --tf32 exclude each other");
  if (options.plan_only && options.profile) throw BadInput("--profile needs a GPU, so it does not go with --plan");
  options.model = argv[optind];
  if (argc - optind == 2) options.config = argv[optind + 1];
  return options;
}

dnn::Shapes input_shapes(const cv::dnn::Net& net, const Options& options) {
  const dnn::Shapes& given = options.shapes;
  dnn::Shapes shapes = declared_shapes(net, options.model, options.config);
  if (given.size() > shapes.size()) {
    throw BadInput("there are " + std::to_string(given.size()) + " shapes for " + std::to_string(shapes.size()) +
                   " inputs");
  }
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    csl::Dims shape = dnn::to_dims(shapes[i]);
    if (!shape.empty()) shape[0] = std::max<std::int64_t>(shape[0], 1);  // An open batch size.
    if (i < given.size()) shape = dnn::to_dims(given[i]);
    if (shape.empty() || *std::min_element(shape.begin(), shape.end()) < 1) {
      const std::string known = shape.empty() ? "unknown" : csl::to_string(shape);
      throw BadInput("the shape of input " + std::to_string(i) + " is " + known + ": give all its sizes with --shape");
    }
    if (shape.size() == 1 && DNNCUDA_OPENCV < 500) shape.push_back(1);  // As in a cv::Mat.
    shapes[i] = dnn::to_shape(shape);
  }
  return shapes;
}

std::vector<dnn::Placement> place_layers(const cv::dnn::Net& net, const Report& report,
                                         const engine::PlanOptions& options) {
  const dnn::CapturedNet captured(net);
  try {
    return plan_outputs(net, captured, report.shapes, options).placements;
  } catch (const dnn::NeedsCpu& reason) {
    std::vector<dnn::Placement> layers;
    for (const cv::String& name : net.getLayerNames()) {
      const int id = static_cast<int>(layers.size()) + 1;
      const std::string type = net.getLayer(dnn::has_graph(net) ? id - 1 : id)->type;
      layers.push_back({{name, type, dnn::Placement::Where::Cpu, reason.what()}, id});
    }
    return layers;
  }
}

void measure(cv::dnn::Net& gpu, const Options& options, engine::PlanOptions plan_options, Report& report) {
  // Throws the reason if there is no GPU, where the plugin would fall back.
  const std::unique_ptr<engine::Backend> backend = dnn::open_backend();
  set_options(gpu, {-1, options.tf32});
  gpu.setPreferableBackend(cv::dnn::DNN_BACKEND_CUDA);
  gpu.setPreferableTarget(options.half ? cv::dnn::DNN_TARGET_CUDA_FP16 : cv::dnn::DNN_TARGET_CUDA);
  Blobs first;
  Blobs second;
  for (const cv::dnn::MatShape& given : report.shapes) {
    const std::vector<int> shape(given.begin(), given.end());
    const auto seed = static_cast<int>(2 * first.size());
    first.push_back(synthetic_blob(shape, seed));
    second.push_back(synthetic_blob(shape, seed + 1));
  }
  cv::dnn::Net cpu = samples::load_net(options.model, options.config);
  const double error = network_error(gpu, cpu, first, second);
  cpu = samples::load_net(options.model, options.config);  // The judge has traded its speed for accuracy.
  const auto time_of = [&](cv::dnn::Net& net) {
    forward_milliseconds(net, first);
    return median_of([&] { return forward_milliseconds(net, first); }, 500);
  };
  const double gpu_time = time_of(gpu);
  const double most_error = options.half || options.tf32 ? kMostHalfError : kMostFloatError;
  report.measurement = {last_device(gpu), error, most_error, gpu_time, time_of(cpu)};
  if (!options.profile || last_device(gpu) == "CPU") return;
  plan_options.tensor_cores = backend->has_tensor_cores();
  const dnn::CapturedNet captured(gpu);
  report.profile = profile_of(*backend, plan_outputs(gpu, captured, report.shapes, plan_options).plan, first);
}

int run(const Options& options) {
  if (options.help) return std::cout << kUsage, 0;
  cv::dnn::Net net = samples::load_net(options.model, options.config);
  const char* float_type = options.tf32 ? "tf32" : "fp32";
  Report report{options.model, options.half ? "fp16" : float_type, input_shapes(net, options)};
  engine::PlanOptions plan_options{options.half ? csl::DataType::Half : csl::DataType::Float};
  plan_options.tf32 = options.tf32;
  report.layers = place_layers(net, report, plan_options);
  if (!options.plan_only) {
    try {
      measure(net, options, plan_options, report);
    } catch (const cv::Exception& error) {
      report.problem = samples::cause_of(error);
    } catch (const std::exception& error) {
      report.problem = std::string("there is no usable GPU (") + error.what() + "); --plan needs none";
    }
  }
  (options.json ? print_json : print_table)(std::cout, report);
  return report.passes() ? 0 : 1;
}

}  // namespace
}  // namespace dnncuda::check

int main(int argc, char** argv) {
  try {
    return dnncuda::check::run(dnncuda::check::parse(argc, argv));
  } catch (const cv::Exception& error) {
    std::cerr << "dnncuda-check: " << dnncuda::samples::cause_of(error) << '\n';
  } catch (const std::exception& error) {
    std::cerr << "dnncuda-check: " << error.what() << '\n';
  }
  return 2;
}
