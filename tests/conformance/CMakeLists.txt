add_library(conformance OBJECT conform.c host_calls.c on_cpu.c)
target_link_libraries(conformance PUBLIC harness)

weft_test(conformance cpu.c $<TARGET_OBJECTS:conformance>)

add_library(conformance-on-fake OBJECT on_cpu.c)
target_link_libraries(conformance-on-fake PRIVATE harness fake-headers)
target_compile_definitions(conformance-on-fake PRIVATE WF_PLATFORM="fake/platform.h"
                                                       run_on_cpu=run_on_fake WEFT_MLX5=1)
weft_fake_test(fake-conformance fake.c $<TARGET_OBJECTS:conformance>
                                       $<TARGET_OBJECTS:conformance-on-fake>)

if(WEFT_HAVE_CUDA)
  weft_gpu_test(gpu-conformance gpu.cu)
  target_link_libraries(test-gpu-conformance PRIVATE conformance)
endif()
