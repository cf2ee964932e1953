# The engines and frameworks that tabi's own tests, examples and benchmarks run against. It sets
# tabi_python to TABI_PYTHON, else to a python3 that has the packages, else to one that
# python_environment makes in TABI_DOWNLOAD_DIR. Nothing is installed in any other Python.

set(TABI_PYTHON "" CACHE FILEPATH "A Python that has the packages that the tests need")

set(_tabi_modules
    huggingface_hub hypothesis iree.runtime jax ml_dtypes mypy nanobind numpy onnx onnxruntime openvino pip pytest
    safetensors scikit_build_core torch tvm_ffi)
list(JOIN _tabi_modules " " _tabi_modules)

function(_tabi_check_python result candidate)
  execute_process(
    COMMAND "${candidate}" -c "import importlib.util as u; assert all(map(u.find_spec, '${_tabi_modules}'.split()))"
    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(_tabi_make_environment kind folder program)
  message(STATUS "tabi: making ${TABI_DOWNLOAD_DIR}/${folder}")
  execute_process(COMMAND "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/python_environment" ${kind}
                          "${TABI_DOWNLOAD_DIR}/${folder}" "${program}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Sets `variable` to what the Python `code` prints.
function(tabi_ask_python variable code)
  execute_process(COMMAND "${tabi_python}" -c "${code}" OUTPUT_VARIABLE ${variable}
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  return(PROPAGATE ${variable})
endfunction()

set(tabi_python "${TABI_PYTHON}")
if(NOT tabi_python)
  find_program(_tabi_found python3 PATHS "${TABI_DOWNLOAD_DIR}/python/bin" VALIDATOR _tabi_check_python NO_CACHE)
  set(tabi_python "${_tabi_found}")
endif()
if(NOT tabi_python AND TABI_DOWNLOAD_DEPENDENCIES AND _tabi_conda)
  _tabi_make_environment(frameworks python "${_tabi_conda}")
  set(tabi_python "${TABI_DOWNLOAD_DIR}/python/bin/python")
elseif(NOT tabi_python)
  message(FATAL_ERROR "tabi needs a Python with the modules ${_tabi_modules}. Install them, and set "
                      "TABI_PYTHON if it is not the python3 on PATH. Or set TABI_DOWNLOAD_DEPENDENCIES=ON, "
                      "with micromamba, mamba or conda on PATH.")
endif()

# Where the components look.
set(Python_EXECUTABLE "${tabi_python}")
tabi_ask_python(tabi_python_prefix "import sys; print(sys.prefix)")
if(NOT onnxruntime_DIR AND NOT onnxruntime_ROOT)
  set(onnxruntime_ROOT "${tabi_python_prefix}")
endif()

function(tabi_use_xla_headers target)
  tabi_ask_python(folder "import jax.ffi; print(jax.ffi.include_dir())")
  target_include_directories(${target} SYSTEM PRIVATE "${folder}")
  # They name members after their types, which GCC refuses.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpermissive>)
endfunction()

# Runs the pytest files in the calling folder. The arguments are NAME=VALUE for their environment.
function(tabi_add_pytest name)
  add_test(NAME ${name} COMMAND "${tabi_python}" -B -m pytest -q -rs -p no:cacheprovider "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${ARGN}")
endfunction()

# Makes the files that follow by running a Python script in the current build folder.
function(tabi_generate script)
  add_custom_command(OUTPUT ${ARGN} DEPENDS "${script}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E env "PYTHONPATH=${PROJECT_SOURCE_DIR}/python" CXX=g++
            "${tabi_python}" -B "${CMAKE_CURRENT_SOURCE_DIR}/${script}")
endfunction()

# Compiles a file to NAME.vmfb in the current build folder. The compiler must match the C runtime.
function(tabi_compile_mlir source)
  cmake_path(GET source STEM name)
  set(hints "${tabi_python_prefix}/bin" "${TABI_DOWNLOAD_DIR}/iree-compiler/bin")
  find_program(TABI_IREE_COMPILE iree-compile HINTS ${hints})
  if(NOT TABI_IREE_COMPILE AND TABI_DOWNLOAD_DEPENDENCIES)
    _tabi_make_environment(iree-compiler iree-compiler "${tabi_python}")
  endif()
  find_program(TABI_IREE_COMPILE iree-compile HINTS ${hints} REQUIRED)
  add_custom_command(OUTPUT ${name}.vmfb DEPENDS "${source}" VERBATIM
    COMMAND "${TABI_IREE_COMPILE}" "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o ${name}.vmfb
            --iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu
            --iree-llvmcpu-target-cpu=generic)
endfunction()
