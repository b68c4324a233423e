#pragma once

#include <vector>

#include "layers/op.hpp"
#include "test/reference/array.hpp"

namespace dnncuda::reference {

/// The output of any node but a HostLayer, in double.
Array evaluate(const layers::Op& op, const std::vector<Array>& inputs);

}  // namespace dnncuda::reference
