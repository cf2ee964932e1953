# The installed package names no absolute path, so that it can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package "${CMAKE_INSTALL_DATADIR}/cmake/tabi")

install(DIRECTORY include/tabi DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS tabi EXPORT tabiTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT tabiTargets NAMESPACE tabi:: DESTINATION "${package}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DOCDIR}")

configure_package_config_file(cmake/tabiConfig.cmake.in package/tabiConfig.cmake INSTALL_DESTINATION "${package}")
write_basic_package_version_file(package/tabiConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" cmake/components DESTINATION "${package}")
install(FILES cmake/tabiBindings.cmake cmake/tabiComponents.cmake cmake/tabiDependencies.cmake cmake/tabiPlugin.cmake
        DESTINATION "${package}")
# Without the command itself, a project that needs it builds it from these.
install(DIRECTORY tools DESTINATION "${package}")
if(tool IN_LIST TABI_COMPONENTS)
  install(TARGETS tabi_tool DESTINATION bin)
endif()

file(RELATIVE_PATH prefix "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
string(REGEX REPLACE "/$" "" prefix "${prefix}")
file(RELATIVE_PATH includedir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE libraries)
configure_file(cmake/tabi.pc.in tabi.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/tabi.pc" DESTINATION "${CMAKE_INSTALL_DATADIR}/pkgconfig")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "tabi-${PROJECT_VERSION}")
  set(CPACK_SOURCE_IGNORE_FILES /build/ /\\\\.git/)
  include(CPack)
endif()
