# The properties are written once. Each program runs them on its own kind of rank.
add_library(collective-properties OBJECT aftermath.c arena.c bed.c calling.c disagreements.c drawing.c experts.c
            lifetimes.c mistakes.c mixture.c norm.c plans.c reference.c results.c threads.c
            timing.c traffic.c trial.c usual.c wraps.c)
target_link_libraries(collective-properties PUBLIC harness m)

weft_test(collectives cpu.c)
target_link_libraries(test-collectives PRIVATE collective-properties)

add_library(collective-threads-on-fake OBJECT threads.c)
target_link_libraries(collective-threads-on-fake PRIVATE harness fake-headers)
target_compile_definitions(collective-threads-on-fake PRIVATE WF_PLATFORM="fake/platform.h"
                                                              launch_on_cpu=launch_on_fake WEFT_MLX5=1)
weft_fake_test(fake-collectives fake.c $<TARGET_OBJECTS:collective-threads-on-fake>)
target_link_libraries(test-fake-collectives PRIVATE collective-properties)

if(WEFT_HAVE_CUDA)
  weft_gpu_test(gpu-collectives cuda.cu)
  target_sources(test-gpu-collectives PRIVATE gpu.c)
  target_link_libraries(test-gpu-collectives PRIVATE collective-properties)
endif()
