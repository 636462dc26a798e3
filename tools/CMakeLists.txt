find_package(CLI11 2.1 REQUIRED)
warpshmem_add_layer(command_line SOURCES command_line.cpp USES CLI11::CLI11)
target_compile_options(warpshmem_command_line PRIVATE $<$<CONFIG:Release>:-Os>)

add_executable(warpshmem-run
  run/main.cpp run/mps.cpp run/options.cpp run/process.cpp run/relay.cpp run/supervisor.cpp)
target_compile_definitions(warpshmem-run PRIVATE WARPSHMEM_PROJECT_VERSION="${PROJECT_VERSION}")
target_link_libraries(warpshmem-run PRIVATE warpshmem_base warpshmem_command_line)

# The doctor runs the library's own layers, which tell it more than the API does.
find_package(nlohmann_json 3.9 REQUIRED)
set(validate collective_checks.cpp cpu_threads.cpp diagnosis.cpp findings.cpp gpu_actors.cpp
  host_actor.cpp pairing.cpp validation.cpp)
list(TRANSFORM validate PREPEND doctor/validate/)
# Tests link these with copies of some sources that have planted bugs.
add_library(warpshmem_doctor OBJECT
  doctor/child_runner.cpp doctor/device_sections.cpp doctor/host_sections.cpp doctor/id_file.cpp
  doctor/main.cpp doctor/report.cpp doctor/section.cpp doctor/storage_section.cpp doctor/traffic.cpp
  doctor/transport_sections.cpp doctor/trial.cpp ${validate} ../core/api/team_caller.cpp)
target_compile_definitions(warpshmem_doctor PRIVATE
  WARPSHMEM_SONAME="$<TARGET_SONAME_FILE_NAME:warpshmem>"
  WARPSHMEM_GPU_ARCHITECTURES="$<$<BOOL:${WARPSHMEM_CUDA}>:$<JOIN:${CMAKE_CUDA_ARCHITECTURES},$<COMMA> >>")
target_link_libraries(warpshmem_doctor PUBLIC
  warpshmem_command_line warpshmem_job warpshmem_storage nlohmann_json::nlohmann_json)
target_compile_options(warpshmem_doctor PRIVATE $<$<CONFIG:Release>:-O1>) # -O3 only slows the build
if(WARPSHMEM_CUDA)
  target_sources(warpshmem_doctor PRIVATE doctor/validate/kernel_image.cpp)
  warpshmem_add_kernels(doctor_kernels doctor/validate/kernels.cu doctor/validate/kernel_image.cpp
    $<$<BOOL:${WARPSHMEM_SAMPLE_DEVICE_NAMES}>:-DWARPSHMEM_SAMPLE>)
endif()
add_executable(warpshmem-doctor)
target_link_libraries(warpshmem-doctor PRIVATE warpshmem_doctor)
# It opens libwarpshmem by its soname, to find the copy that a program would.
add_dependencies(warpshmem-doctor warpshmem)
set_target_properties(warpshmem-doctor PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib" BUILD_WITH_INSTALL_RPATH ON)

set(nvshmem_info ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/nvshmem-info)
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK warpshmem-doctor ${nvshmem_info} SYMBOLIC)
install(TARGETS warpshmem-doctor RUNTIME DESTINATION bin)
install(FILES ${nvshmem_info} DESTINATION bin)
