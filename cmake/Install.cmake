# The installed prefix. It can be moved, and it serves as NVSHMEM_HOME. Build scripts spell out
# $NVSHMEM_HOME/lib and $NVSHMEM_HOME/include, so the folders do not follow GNUInstallDirs.
include(CMakePackageConfigHelpers)

set(templates ${CMAKE_CURRENT_LIST_DIR}/package)
set(generated ${PROJECT_BINARY_DIR}/package-files)
set(programs warpshmem-run warpshmem-perf)

set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
set_target_properties(warpshmem_headers PROPERTIES EXPORT_NAME headers)
install(TARGETS ${programs} RUNTIME DESTINATION bin)

# A wheel cannot hold symbolic links, and copies would be separate runtimes. So there the library is
# one file under its soname, and its other names are scripts for the linker.
set(link_names libnvshmem_host.so libnvshmem.so)
set(name_link "")
if(SKBUILD)
  set_target_properties(warpshmem PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
  list(APPEND link_names libwarpshmem.so)
  set(name_link NAMELINK_SKIP)
endif()
install(TARGETS warpshmem warpshmem_headers warpshmem_link_end warpshmem_moe EXPORT warpshmem
  LIBRARY DESTINATION lib ${name_link} ARCHIVE DESTINATION lib)
install(PROGRAMS python/warpshmem/plot.py DESTINATION bin RENAME warpshmem-plot)
if(WARPSHMEM_CUDA)
  install(TARGETS warpshmem_moe_cuda LIBRARY DESTINATION lib)
endif()
install(DIRECTORY device/include/ moe/include/ DESTINATION include)
install(FILES LICENSE DESTINATION share/doc/warpshmem)

# find_package(warpshmem) and pkg-config
install(EXPORT warpshmem NAMESPACE warpshmem:: FILE warpshmemConfig.cmake
  DESTINATION lib/cmake/warpshmem)
write_basic_package_version_file(${generated}/warpshmemConfigVersion.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES ${generated}/warpshmemConfigVersion.cmake DESTINATION lib/cmake/warpshmem)
configure_file(${templates}/warpshmem.pc.in ${generated}/warpshmem.pc @ONLY)
install(FILES ${generated}/warpshmem.pc DESTINATION lib/pkgconfig)

# NVSHMEM's names for the linker, which records our soname whichever it is given. There is no
# libnvshmem_host.so.3, since it would displace the real one under a program such as PyTorch.
foreach(name IN LISTS link_names)
  if(SKBUILD)
    file(WRITE ${generated}/${name} "INPUT(libwarpshmem.so.${PROJECT_VERSION_MAJOR})\n")
  else()
    file(CREATE_LINK libwarpshmem.so ${generated}/${name} SYMBOLIC)
  endif()
  install(FILES ${generated}/${name} DESTINATION lib)
endforeach()

# find_package(NVSHMEM), at the version that the headers promise.
file(STRINGS device/include/warpshmem/types/types.h nvshmem_version
  REGEX "^#define NVSHMEM_VENDOR_(MAJOR|MINOR|PATCH)_VERSION")
list(TRANSFORM nvshmem_version REPLACE "[^0-9]" "")
list(JOIN nvshmem_version . nvshmem_version)
write_basic_package_version_file(${generated}/NVSHMEMConfigVersion.cmake
  VERSION ${nvshmem_version} COMPATIBILITY AnyNewerVersion)
install(FILES ${templates}/NVSHMEMConfig.cmake ${generated}/NVSHMEMConfigVersion.cmake
  DESTINATION lib/cmake/nvshmem)
