# Debian's g++-mingw-w64-x86-64-posix, lld-19 and wine. <windows.h> comes first, with all its macros.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_CXX_FLAGS_INIT "-Wa,-mbig-obj -include windows.h")
# GNU ld takes many minutes over the tests, and this GCC ignores -fuse-ld.
file(WRITE "${CMAKE_BINARY_DIR}/lld.specs" "*linker:\nld.lld-19\n")
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static -fno-use-linker-plugin -specs=${CMAKE_BINARY_DIR}/lld.specs")
endforeach()
set(CMAKE_CROSSCOMPILING_EMULATOR env WINEDEBUG=-all "WINEPREFIX=${CMAKE_BINARY_DIR}/wine" wine)
set(CMAKE_FIND_ROOT_PATH /usr/x86_64-w64-mingw32)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
