# Bugs planted in copies of the production sources. Each must be caught, and for its own reason.

set(transport_headers ${PROJECT_SOURCE_DIR}/device/include/warpshmem/transport)
set(wqe ${transport_headers}/ibgda_wqe.h)
set(queue ${transport_headers}/ibgda_queue.h)
set(link ${transport_headers}/ibgda.h)
set(connection ${PROJECT_SOURCE_DIR}/transports/ibgda/connection.cpp)
set(originals ${wqe} ${queue} ${transport_headers}/ibgda_memory.h ${link} ${connection})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${originals})

add_library(ibgda_loopback OBJECT loopback.cpp)
target_link_libraries(ibgda_loopback PUBLIC warpshmem_transports)
target_compile_options(ibgda_loopback PRIVATE -O0)
add_custom_target(ibgda_planted)

# run_planted(TEST NAME SYMPTOM [dc]): the test passes if the output of NAME's program matches SYMPTOM.
function(run_planted test name symptom)
  add_test(NAME ibgda.planted.${test}
    COMMAND ${with_nic_model} $<TARGET_FILE:ibgda_planted_${name}> ${ARGN})
  set_tests_properties(ibgda.planted.${test} PROPERTIES
    PASS_REGULAR_EXPRESSION "${symptom}" TIMEOUT 60
    ENVIRONMENT "NIC_MODEL_NICS=ib,ib,ib;NIC_MODEL_DELAY_US=2000;NIC_MODEL_TIMEOUT_MS=1000")
endfunction()

# plant(NAME FILE SOUND BROKEN SYMPTOM [dc]): the test fails if FILE no longer has the text SOUND,
# since the run is then sound.
function(plant name file sound broken symptom)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/planted/${name})
  if(ARGN STREQUAL dc)
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/planted_dc/${name})
  endif()
  foreach(original IN LISTS originals)
    file(READ ${original} text)
    if(original STREQUAL file)
      string(REPLACE "${sound}" "${broken}" text "${text}")
    endif()
    cmake_path(GET original FILENAME copy)
    file(CONFIGURE OUTPUT ${folder}/${copy} CONTENT "${text}" @ONLY)
  endforeach()
  set(program ibgda_planted_${name})
  if(file STREQUAL connection)
    add_executable(${program} poster.cpp ${folder}/connection.cpp)
    target_include_directories(${program} PRIVATE ${transport_headers})
    target_compile_options(${program} PRIVATE -O0 -w)
  else()
    add_executable(${program} poster.cpp)
    target_include_directories(${program} PRIVATE ${folder} ${transport_headers})
    target_compile_options(${program} PRIVATE -O1 -w)
  endif()
  target_link_libraries(${program} PRIVATE ibgda_loopback)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})
  add_dependencies(${program} nic_model)
  add_dependencies(ibgda_planted ${program})
  run_planted(${name} ${name} "${symptom}" ${ARGN})
endfunction()

plant(nothing "" "" "" "^sound\n$")
plant(byte_order ${wqe} "big_endian(wqe.remote.address)" "wqe.remote.address" "nic-model: rkey")
plant(no_slot_wait ${queue} "await(first + wqebbs() - here().depth, progress);" ""
  "nic-model: (ring-overrun|wqe)")
# It stays in the ring: what a write past the end does would depend on the next mapping.
plant(ring_wrap ${wqe} "wqebb(index + 1)" "(wqebb(index + 1) == ring_ ? first : first + 64)"
  "nic-model: (lkey|wqe|atomic)")
plant(index_wrap ${wqe} "opcode | (index & 0xffff) << 8" "opcode | index << 8" "nic-model: wqe:")
plant(completion_wrap ${queue} "+ 1 - done) & 0xffff" "+ 1 - done) & 0x1ffff"
  "nic-model: (ring-overrun|wqe)|is wrong after a quiet")
# The pause stands for the slow store that a NIC would sooner or later overtake.
plant(early_doorbell ${queue} "const Wqe wqe = describe();"
  "ring(first + wqebbs()); usleep(20000); const Wqe wqe = describe();" "nic-model: (wqe|doorbell)")
plant(no_doorbell ${queue} "store_to_register(doorbell, doorbell_for(number, end));" ""
  "nic-model: doorbell")
plant(signal_by_write ${link} "Verb::read : Verb::atomic" "Verb::read : Verb::write_inline"
  "a signal has come before its payload")
plant(no_flush ${queue} "writer(pair().number).is_empty_or_ends_with_read(ready)" "true"
  "is wrong after a quiet")
plant(unmarked_pair ${queue} "if (Marks) mark(&here().activity->root, bit() / 64);" ""
  "is wrong after a quiet")
plant(unmarked_blocking_call ${queue} "if (Marks)" "if (Marks && !waits)"
  "a blocking call's word is wrong")
plant(skipped_state ${connection} "receiving.modify(pair_);" "" "nic-model: state")
plant(no_atomic_mode ${connection} "kAtomicsUpTo8Bytes = 3" "kAtomicsUpTo8Bytes = 1"
  "nic-model: atomic")
plant(guessed_number ${connection} "qp::remote_qpn, remote_number" "qp::remote_qpn, number() + 1"
  "nic-model: path: [^\n]*which is no QP")

run_planted(nothing.dc nothing "^sound\n$" dc)
plant(dc_no_flush ${queue} "exchange(dc_endpoint().is_unflushed, 0U) == 0" "true"
  "is wrong after a quiet" dc)
plant(dc_flush_of_one_peer ${queue} "exchange(dc_endpoint().is_unflushed, 0U) == 0"
  "exchange(SendQueue(queues_, pair_index()).dc_endpoint().is_unflushed, 0U) == 0"
  "one of two PEs is wrong after a quiet" dc)
plant(dc_stale_address ${queue} "(MayBeAtomic ? atomic_wqebbs : 2)" "2" "nic-model: (rkey|wqe)" dc)
