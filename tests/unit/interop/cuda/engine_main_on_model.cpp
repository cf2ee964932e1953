#include "model/device.hpp"
// It must come first.
#include "../../../../examples/engine/cuda/main.cu"  // NOLINT(bugprone-suspicious-include)
