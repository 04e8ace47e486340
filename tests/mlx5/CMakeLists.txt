weft_test(mlx5-conformance conformance.c $<TARGET_OBJECTS:conformance>)
weft_fake_test(mlx5-fake-conformance fake_conformance.c $<TARGET_OBJECTS:conformance>
                                     $<TARGET_OBJECTS:conformance-on-fake>)

add_library(mlx5-cases OBJECT bed.c traffic.c)
target_link_libraries(mlx5-cases PUBLIC harness)
weft_test(mlx5 cpu.c threads.c $<TARGET_OBJECTS:mlx5-cases>)
foreach(runner run_on_fake run_on_fake_without_code)
  add_library(mlx5-${runner} OBJECT threads.c)
  target_link_libraries(mlx5-${runner} PRIVATE harness fake-headers)
  target_compile_definitions(mlx5-${runner} PRIVATE WF_PLATFORM="fake/platform.h" run_on_cpu=${runner})
endforeach()
target_compile_definitions(mlx5-run_on_fake PRIVATE WEFT_MLX5=1)
weft_fake_test(mlx5-fake fake.c $<TARGET_OBJECTS:mlx5-cases> $<TARGET_OBJECTS:mlx5-run_on_fake>
                                $<TARGET_OBJECTS:mlx5-run_on_fake_without_code>)

if(WEFT_HAVE_VERBS)
  weft_test(mlx5-encode encode.c)
  target_include_directories(test-mlx5-encode SYSTEM PRIVATE ${WEFT_VERBS_HEADERS})
  weft_fake_test(mlx5-opening opening.c)
  target_link_libraries(test-mlx5-opening PRIVATE host-support)
endif()

# What `tests/run hardware` needs for a NIC.
add_custom_target(mlx5-cpu)
add_dependencies(mlx5-cpu test-mlx5-conformance test-collectives weft-cli weft-doctor weft-bench heat
                 recover ring)

# nvcc takes minutes over these, so only `make test-gpu` asks for them.
add_custom_target(mlx5-gpu)
if(NOT WEFT_HAVE_CUDA)
  return()
endif()
weft_gpu_test(gpu-mlx5-conformance gpu_conformance.cu FLAGS -DWEFT_MLX5=1)
target_link_libraries(test-gpu-mlx5-conformance PRIVATE conformance)
weft_gpu_test(gpu-mlx5-collectives ../collective/cuda.cu FLAGS -DWEFT_MLX5=1)
target_sources(test-gpu-mlx5-collectives PRIVATE gpu_collectives.c)
target_link_libraries(test-gpu-mlx5-collectives PRIVATE collective-properties)
set(softnic -I${CMAKE_CURRENT_SOURCE_DIR}/../softnic)
weft_gpu_test(gpu-mlx5 gpu.cu plain.cu FLAGS ${softnic})
target_link_libraries(test-gpu-mlx5 PRIVATE mlx5-cases)
weft_gpu_test(rate rate.cu FLAGS -DWEFT_MLX5=1 ${softnic})
set_target_properties(test-rate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(target gpu-mlx5 gpu-mlx5-conformance gpu-mlx5-collectives rate)
  set_target_properties(test-${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  add_dependencies(mlx5-gpu test-${target})
endforeach()
