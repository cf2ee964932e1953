// A file of its own, so that a change to a kernel does not compile it again.

#include <tabi/hosts/torch.hpp>

TABI_TORCH_LIBRARY(my_kernels);
