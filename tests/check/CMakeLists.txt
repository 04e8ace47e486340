# The checker's own behaviour. What it finds in programs is in ../bugs.
weft_test(checker cpu.c bed.c)
weft_fake_test(fake-checker fake.c bed.c)
target_compile_definitions(test-fake-checker PRIVATE WF_PLATFORM="fake/platform.h")

if(WEFT_HAVE_CUDA)
  weft_gpu_test(gpu-checker gpu.cu)
  target_sources(test-gpu-checker PRIVATE bed.c)
endif()
