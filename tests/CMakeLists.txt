# Test programs link the static library, so that they can reach its internals.
add_library(harness STATIC harness/harness.c harness/hosts.c harness/nic.c)
target_link_options(harness INTERFACE LINKER:--wrap=open)
target_include_directories(harness PUBLIC harness ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(harness PUBLIC weft_static Threads::Threads softnic-loader)
if(WEFT_SANITIZE MATCHES thread)
  add_library(sending OBJECT harness/sending.c)
  target_link_libraries(harness INTERFACE sending $<TARGET_OBJECTS:sending>)
endif()
if(NOT WEFT_HAVE_NETWORK)
  target_compile_definitions(harness PRIVATE TEST_WITHOUT_NETWORK)
endif()

# weft_test(NAME SOURCES...): the runner runs every program in cases/.
function(weft_test name)
  add_executable(test-${name} ${ARGN})
  target_link_libraries(test-${name} PRIVATE harness)
  set_target_properties(test-${name} PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cases)
endfunction()

# weft_gpu_test(NAME CUDA_SOURCES...): the same, in gpu-cases/.
function(weft_gpu_test name)
  weft_test(${name})
  weft_cuda_sources(test-${name} ${ARGN} FLAGS --use_fast_math -I${PROJECT_SOURCE_DIR}/src
                    -I${PROJECT_SOURCE_DIR}/tests/harness)
  set_target_properties(test-${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gpu-cases)
endfunction()

# weft_fake_test(NAME [OLD] SOURCES...): a program in cases/ whose driver is the fake, or the old one.
function(weft_fake_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg OLD "" "")
  weft_test(${name} ${arg_UNPARSED_ARGUMENTS} $<TARGET_OBJECTS:fake-image>)
  target_link_libraries(test-${name} PRIVATE $<IF:$<BOOL:${arg_OLD}>,fake-old-nvml,fake-nvml>)
endfunction()

# weft_hip_test(NAME SOURCES...): the same, on the fake HIP. See hip/hip.h.
function(weft_hip_test name)
  weft_test(${name} ${ARGN} $<TARGET_OBJECTS:fake-image>)
  target_link_libraries(test-${name} PRIVATE fake-hip)
endfunction()

add_subdirectory(fake)
add_subdirectory(softnic)
add_subdirectory(fuzz)
add_subdirectory(bugs)
add_subdirectory(check)
add_subdirectory(cli)
add_subdirectory(collective)
add_subdirectory(conformance)
add_subdirectory(host)
add_subdirectory(failures)
add_subdirectory(mlx5)
add_subdirectory(namespaces)
add_subdirectory(net)
add_subdirectory(hip)
add_subdirectory(proxy)
add_subdirectory(shmem)
add_subdirectory(shrink)
add_subdirectory(soak)
add_subdirectory(start)
add_subdirectory(switch)
add_subdirectory(trace)
if(WEFT_HAVE_CUDA)
  add_subdirectory(gpu)
endif()
