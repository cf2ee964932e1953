cmake_minimum_required(VERSION 3.25)
project(my_kernels CXX)
find_package(tabi 0.1 CONFIG REQUIRED)
tabi_add_plugin(my_kernels src/exports.cpp)
set_target_properties(my_kernels PROPERTIES PREFIX "" SUFFIX .plugin)  # the same name on every platform
install(TARGETS my_kernels DESTINATION my_kernels)
