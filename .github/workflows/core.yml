# The core tests on each system's own compiler. .ci/run has the rest, for Linux.
name: core

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: Linux, os: ubuntu-24.04, options: ""}
          - {name: macOS, os: macos-15, options: -DCMAKE_OSX_DEPLOYMENT_TARGET=13.3}
          - {name: MSVC, os: windows-2022, options: ""}
          - {name: clang-cl, os: windows-2022, options: -T ClangCL}
    defaults:
      run:
        shell: bash
    steps:
      # The tests read the docs and recordings byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with: {repository: dmlc/dlpack, ref: v1.1, path: build/dlpack}
      - uses: actions/checkout@v4
        with: {repository: fmtlib/fmt, ref: 11.2.0, path: build/fmt}
      - uses: actions/checkout@v4
        with: {repository: catchorg/Catch2, ref: v2.13.10, path: build/catch2}
      - name: Configure
        run: |
          deps=$(pwd -W 2>/dev/null || pwd)/build # on Windows, with its drive
          cmake -B build/core ${{ matrix.options }} -DCMAKE_BUILD_TYPE=Release \
            -DTABI_BUILD_TESTS=ON -DTABI_BUILD_EXAMPLES=OFF -DTABI_CATCH2_HEADER=ON \
            -Ddlpack_ROOT="$deps/dlpack" -Dfmt_ROOT="$deps/fmt" -DCMAKE_INCLUDE_PATH="$deps/catch2/single_include"
      # Quick, and so the first to tell whether the headers suit the compiler.
      - name: A plugin and a host
        run: |
          cmake --build build/core --config Release -j 3 --target platform_plugin platform_host
          ctest --test-dir build/core -C Release -R '^platform$' --output-on-failure --no-tests=error
      - name: The core tests
        run: |
          cmake --build build/core --config Release -j 3 --target core_tests
          ctest --test-dir build/core -C Release -j 3 -L core --output-on-failure --no-tests=error
