find_package(GTest REQUIRED)
include(GoogleTest)

foreach(folder IN ITEMS support unit bootstrap protocol proxy nic_model conformance job tools perftest
    examples headers install python ibgda launchers failures gpus doctor stuck storage soak tiles
    kernels nvshmem4py recovery moe)
  add_subdirectory(${folder})
endforeach()
