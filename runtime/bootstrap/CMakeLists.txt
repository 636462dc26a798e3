# Only the headers of PMIx are needed to build; the library is loaded when a launcher offers it.
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(PC_PMIX QUIET pmix)
endif()
find_path(WARPSHMEM_PMIX_INCLUDE_DIR pmix.h HINTS ${PC_PMIX_INCLUDE_DIRS}
  PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include DOC "The folder of pmix.h")
if(NOT WARPSHMEM_PMIX_INCLUDE_DIR)
  message(FATAL_ERROR "pmix.h is missing: install libpmix-dev, or set WARPSHMEM_PMIX_INCLUDE_DIR")
endif()
cmake_path(REPLACE_FILENAME WARPSHMEM_PMIX_INCLUDE_DIR lib OUTPUT_VARIABLE pmix_directory)

warpshmem_add_layer(bootstrap
  SOURCES launcher.cpp launcher_monitor.cpp launcher_process.cpp mpi.cpp pmi.cpp
    pmi_wire.cpp pmix.cpp process_exit.cpp rank_source.cpp unique_id.cpp warpshmem_run.cpp
  USES warpshmem_control)
target_include_directories(warpshmem_bootstrap SYSTEM PRIVATE ${WARPSHMEM_PMIX_INCLUDE_DIR})
target_compile_definitions(warpshmem_bootstrap PRIVATE WARPSHMEM_PMIX_DIRECTORY="${pmix_directory}")
