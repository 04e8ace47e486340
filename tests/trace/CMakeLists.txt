# The timeline. Each case runs a job, and check.py reads its trace.
configure_file(check.py check.py COPYONLY)
configure_file(work.h work.h COPYONLY)

add_library(trace-bed OBJECT bed.c)
target_link_libraries(trace-bed PUBLIC harness)

weft_test(trace jobs.c failures.c clocks.c)
target_link_libraries(test-trace PRIVATE trace-bed)
target_link_options(test-trace PRIVATE LINKER:--wrap=clock_gettime,--wrap=gethostname)
add_dependencies(test-trace weft-cli)

weft_fake_test(fake-trace fake.c)
target_link_libraries(test-fake-trace PRIVATE trace-bed)
target_compile_definitions(test-fake-trace PRIVATE WF_PLATFORM="fake/platform.h")

if(WEFT_HAVE_CUDA)
  weft_gpu_test(gpu-trace ../gpu/trace.cu)
  target_link_libraries(test-gpu-trace PRIVATE trace-bed)
endif()
