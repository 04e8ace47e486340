# In a folder of its own, so that only a test that asks for it finds it. It has the name that a
# software NIC looks for, and a link with the one that Weft tries first.
add_library(fake-hip SHARED fake/devices.c fake/hdp.c fake/memory.c fake/streams.c
                            $<TARGET_OBJECTS:fake-core>)
target_link_libraries(fake-hip PUBLIC fake-headers PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(fake-hip PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/fake/exports.map)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/lib)
set_target_properties(fake-hip PROPERTIES OUTPUT_NAME amdhip64 LIBRARY_OUTPUT_DIRECTORY ${folder})
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK libamdhip64.so ${folder}/libamdhip64.so.7 SYMBOLIC)

add_library(hip-bed OBJECT bed.c)
target_link_libraries(hip-bed PUBLIC harness)

weft_hip_test(hip-conformance conformance.c $<TARGET_OBJECTS:conformance>
                                            $<TARGET_OBJECTS:conformance-on-fake>)
weft_hip_test(hip-collectives collectives.c $<TARGET_OBJECTS:collective-threads-on-fake>)
target_link_libraries(test-hip-collectives PRIVATE collective-properties)
foreach(topic faults rules windows)
  weft_hip_test(hip-${topic} ${topic}.c $<TARGET_OBJECTS:hip-bed>)
endforeach()
if(TARGET shim)
  weft_hip_test(hip-nic nic.c $<TARGET_OBJECTS:hip-bed>)
  target_link_libraries(test-hip-nic PRIVATE shim)
endif()

weft_test(hip-vendors vendors.c $<TARGET_OBJECTS:fake-image>)
target_compile_definitions(test-hip-vendors PRIVATE "FAKE_CUDA=\"$<TARGET_FILE:fake-cuda>\""
                                                    "FAKE_HIP=\"$<TARGET_FILE:fake-hip>\"")
add_dependencies(test-hip-vendors fake-cuda fake-hip)

# The target hip-programs: the GPU tests for a real AMD GPU, in hip-cases/. They take minutes to
# compile, so only `tests/run hardware` asks for them.
if(WEFT_HAVE_HIP)
  add_executable(amd-conformance EXCLUDE_FROM_ALL)
  add_executable(amd-collectives EXCLUDE_FROM_ALL ../collective/gpu.c)
  add_executable(amd-mlx5 EXCLUDE_FROM_ALL)
  set(flags -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/tests/harness)
  weft_hip_sources(amd-conformance ../conformance/gpu.cu FLAGS ${flags})
  weft_hip_sources(amd-collectives ../collective/cuda.cu FLAGS ${flags} -Wno-unused-function)
  weft_hip_sources(amd-mlx5 ../mlx5/gpu_conformance.cu FLAGS ${flags} -DWEFT_MLX5=1)
  target_link_libraries(amd-mlx5 PRIVATE conformance harness)
  target_compile_definitions(amd-collectives PRIVATE WITHOUT_SUSPENSION)
  target_link_libraries(amd-conformance PRIVATE conformance harness)
  target_link_libraries(amd-collectives PRIVATE collective-properties harness)
  set_target_properties(amd-conformance amd-collectives amd-mlx5 PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/hip-cases)
  add_custom_target(hip-programs)
  add_dependencies(hip-programs amd-conformance amd-collectives amd-mlx5 ring-hip heat-hip recover-hip
                   steer-hip heat weft-cli weft-doctor)
endif()
