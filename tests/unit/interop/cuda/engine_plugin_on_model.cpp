#include "model/device.hpp"
// It must come first.
#include "../../../../examples/engine/cuda/plugin.cu"  // NOLINT(bugprone-suspicious-include)
