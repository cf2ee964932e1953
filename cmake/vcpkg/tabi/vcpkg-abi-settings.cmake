# vcpkg keys its binary cache on the port's own files. This adds those of the checkout.
include("${CMAKE_CURRENT_LIST_DIR}/source.cmake")
if(NOT tabi_url)
    file(GLOB_RECURSE tabi_files RELATIVE "${tabi_checkout}"
        "${tabi_checkout}/cmake/*" "${tabi_checkout}/include/tabi/*" "${tabi_checkout}/tools/*")
    foreach(tabi_file IN ITEMS CMakeLists.txt LICENSE ${tabi_files})
        if(EXISTS "${tabi_checkout}/${tabi_file}")
            file(SHA256 "${tabi_checkout}/${tabi_file}" tabi_hash)
            string(SHA256 VCPKG_PUBLIC_ABI_OVERRIDE "${VCPKG_PUBLIC_ABI_OVERRIDE} ${tabi_file} ${tabi_hash}")
        endif()
    endforeach()
endif()
