#include "modules/dnn/rules.hpp"

#include <map>

#include "layers/reshape.hpp"

namespace dnncuda::dnn {
namespace {

std::map<std::string, Rule>& all_rules() {
  static auto& rules = *new std::map<std::string, Rule>;  // Never destroyed, so usable from other destructors at exit.
  return rules;
}

}  // namespace

ValueId LayerImport::reshape(ValueId value, const Dims& to) {
  if (shape(value) == to) return value;
  const std::optional<layers::Constant> known = constant(value);
  if (known && csl::element_count(known->shape) == csl::element_count(to))
    return graph_.add_constant({to, known->data});
  return add(layers::Reshape(to), {value});
}

int LayerImport::axis_of(ValueId value, int axis) const {
  const int rank = static_cast<int>(shape(value).size());
  if (axis < -rank || axis >= rank) decline("it has no axis " + std::to_string(axis));
  return axis < 0 ? axis + rank : axis;
}

bool register_rules(std::initializer_list<std::pair<const char*, Rule>> rules) noexcept {
  all_rules().insert(rules.begin(), rules.end());
  return true;
}

Rule find_rule(const std::string& type) {
  const auto found = all_rules().find(type);
  return found == all_rules().end() ? nullptr : found->second;
}

}  // namespace dnncuda::dnn
