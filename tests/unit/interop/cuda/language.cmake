# Enables CUDA in the calling folder, and sets `found`, or else says that `what` is skipped.

if(TARGET tabi::cuda)
  set(found TRUE)
else()
  tabi_own_components(found "${what}" cuda)
endif()
if(NOT found)
  return()
endif()

find_package(CUDAToolkit QUIET)
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
endif()
# Code for the oldest GPU that CUDA 13 knows, which the driver compiles again for newer ones.
set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "The GPUs to compile for")
enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # which knows that nvcc has C++20
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_STANDARD 20)
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra,-Wconversion,-Wshadow>
                    $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${TABI_WARNINGS_AS_ERRORS}>>:--Werror=all-warnings>)
