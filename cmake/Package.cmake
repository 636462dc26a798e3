# `cpack` in the build folder makes a tarball of the prefix, and `cpack -G DEB` a Debian package.
set(CPACK_GENERATOR TGZ CACHE STRING "What a plain cpack makes")
set(CPACK_PACKAGE_CONTACT "The warpshmem project" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_VENDOR warpshmem)
set(CPACK_PACKAGE_DESCRIPTION "The library, its headers, CMake and pkg-config files, and programs.")
set(CPACK_PACKAGE_FILE_NAME warpshmem-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/package/CPackOptions.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These are loaded at run time, by the jobs that need them.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libfabric1, libpmix2")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ibverbs-providers, python3-matplotlib")
include(CPack)
