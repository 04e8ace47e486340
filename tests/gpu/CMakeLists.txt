weft_gpu_test(gpu-memory memory.cu)
target_sources(test-gpu-memory PRIVATE inside.c)

weft_gpu_test(gpu-streams streams.cu)
target_sources(test-gpu-streams PRIVATE inside.c ../conformance/host_calls.c)

weft_gpu_test(gpu-faults faults.cu)
weft_gpu_test(gpu-paths paths.cu)
weft_gpu_test(gpu-shrink shrink.cu)

weft_gpu_test(gpu-network network.cu)
target_link_libraries(test-gpu-network PRIVATE proxy-cases)

weft_gpu_test(gpu-buffers buffers.cu)
target_sources(test-gpu-buffers PRIVATE inside.c)

add_executable(stranded)
weft_cuda_sources(stranded stranded.cu)
target_link_libraries(stranded PRIVATE weft)

weft_gpu_test(overrun overrun.cu)
set_target_properties(test-overrun PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The frozen headers come first in the search.
add_executable(release-1.0 EXCLUDE_FROM_ALL)
weft_cuda_sources(release-1.0 ../abi/1.0/program.c FLAGS -I${PROJECT_SOURCE_DIR}/tests/abi/1.0/include)
target_link_libraries(release-1.0 PRIVATE weft)
