// The tests for a GPU, on the model.

#include "model/device.hpp"
// It must come first.
#include "cuda_test.cu"  // NOLINT(bugprone-suspicious-include)
