cmake_minimum_required(VERSION 3.25)
project(kernels CXX)
find_package(tabi 0.1 CONFIG REQUIRED)
tabi_add_plugin(kernels src/exports.cpp)
set_target_properties(kernels PROPERTIES PREFIX "" SUFFIX .plugin)  # the same name on every platform
install(TARGETS kernels DESTINATION kernels)
