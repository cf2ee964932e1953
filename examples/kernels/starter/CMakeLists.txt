cmake_minimum_required(VERSION 3.25)
project(my_kernels CXX)
find_package(tabi 0.2 CONFIG REQUIRED)
tabi_add_plugin(my_kernels src/exports.cpp src/torch.cpp)
tabi_install_torch_package(my_kernels DESTINATION my_kernels)  # writes my_kernels/_tabi
