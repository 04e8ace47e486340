# Each stand-in for libmlx5 is in a folder of its own, so that only a test that asks finds it.
set(WEFT_SOFTNIC_DIR ${PROJECT_BINARY_DIR}/tests/softnic/lib CACHE INTERNAL "")

add_library(softnic-loader STATIC loader.c)
target_include_directories(softnic-loader PUBLIC .)
target_link_libraries(softnic-loader PUBLIC ${CMAKE_DL_LIBS})

find_path(WEFT_MLX5_HEADERS infiniband/mlx5dv.h DOC "The folder that holds infiniband/mlx5dv.h")
if(NOT WEFT_HAVE_VERBS OR CMAKE_CROSSCOMPILING)
  return()
endif()

# weft_libmlx5(TARGET FOLDER SOURCES...)
function(weft_libmlx5 target folder)
  add_library(${target} SHARED ring.c ${ARGN})
  target_include_directories(${target} SYSTEM PRIVATE ${WEFT_MLX5_HEADERS})
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  # Its calls of its own functions must not reach a real libibverbs, and it keeps state.
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic,-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME mlx5 SUFFIX .so.1
                                             LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

weft_libmlx5(softnic ${WEFT_SOFTNIC_DIR} bus.c controls.c cuda.c devices.c domains.c engine.c
             links.c queues.c requester.c responder.c states.c)
target_compile_definitions(softnic-loader PRIVATE SOFTNIC_PATH="${WEFT_SOFTNIC_DIR}/libmlx5.so.1")
add_dependencies(softnic-loader softnic)

add_library(softnic-bed STATIC proof/bed.c proof/common.c)
target_include_directories(softnic-bed SYSTEM PUBLIC ${WEFT_MLX5_HEADERS})
target_link_libraries(softnic-bed PUBLIC harness softnic-loader)
# A request lists only the fields that it needs.
target_compile_options(softnic-bed PUBLIC -Wno-missing-field-initializers)

weft_test(softnic proof/traffic.c)
weft_test(softnic-checks proof/checks.c)
weft_test(softnic-verbs proof/verbs.c)
weft_fake_test(softnic-gpu proof/gpu.c)
weft_hip_test(softnic-hip proof/hip.c)
foreach(name softnic softnic-checks softnic-verbs softnic-gpu softnic-hip)
  target_link_libraries(test-${name} PRIVATE softnic-bed)
endforeach()

find_library(WEFT_IBVERBS ibverbs DOC "libibverbs, for the bridge to Soft-RoCE")
if(WEFT_IBVERBS)
  weft_libmlx5(softnic-bridge ${CMAKE_CURRENT_BINARY_DIR}/bridge bridge.c)
  target_link_libraries(softnic-bridge PRIVATE ${WEFT_IBVERBS})
  weft_test(softnic-bridge proof/bridged.c)
  target_link_libraries(test-softnic-bridge PRIVATE softnic-bed)
  add_dependencies(test-softnic-bridge softnic-bridge)
  set_target_properties(test-softnic-bridge PROPERTIES OUTPUT_NAME bridged
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/rxe-cases)
endif()
