set(VCPKG_BUILD_TYPE release) # header-only

include("${CMAKE_CURRENT_LIST_DIR}/source.cmake")
if(tabi_url)
    vcpkg_from_git(OUT_SOURCE_PATH SOURCE_PATH URL "${tabi_url}" REF "${tabi_commit}")
elseif(EXISTS "${tabi_checkout}/include/tabi/version.h")
    set(SOURCE_PATH "${tabi_checkout}")
else()
    message(FATAL_ERROR "This port lies in no checkout of tabi. Set tabi_url and tabi_commit in its source.cmake.")
endif()

# vcpkg.json cannot read the version from the header, so it has a copy.
file(STRINGS "${SOURCE_PATH}/include/tabi/version.h" header_version REGEX "^#define TABI_VERSION_[A-Z]+ [0-9]+$")
list(TRANSFORM header_version REPLACE "^.* " "")
list(JOIN header_version . header_version)
if(NOT header_version STREQUAL VERSION)
    message(FATAL_ERROR "The port is of version ${VERSION}, and the headers of ${header_version}. Change the version in its vcpkg.json.")
endif()

vcpkg_cmake_configure(
    SOURCE_PATH "${SOURCE_PATH}"
    OPTIONS
        -DTABI_BUILD_EXAMPLES=OFF
        -DTABI_BUILD_TESTS=OFF
)
vcpkg_cmake_install()
vcpkg_cmake_config_fixup(CONFIG_PATH share/cmake/tabi)

# It names a library, the system's for dlopen.
file(MAKE_DIRECTORY "${CURRENT_PACKAGES_DIR}/lib")
file(RENAME "${CURRENT_PACKAGES_DIR}/share/pkgconfig" "${CURRENT_PACKAGES_DIR}/lib/pkgconfig")
vcpkg_fixup_pkgconfig()

file(REMOVE_RECURSE "${CURRENT_PACKAGES_DIR}/share/doc")
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/usage" DESTINATION "${CURRENT_PACKAGES_DIR}/share/${PORT}")
vcpkg_install_copyright(FILE_LIST "${SOURCE_PATH}/LICENSE")
