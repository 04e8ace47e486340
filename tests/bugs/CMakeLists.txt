# As a user builds them: against the shared library. Unoptimised kernels compile fast.
add_library(bugs-host OBJECT main.c host.c)
target_compile_options(bugs-host PRIVATE -g)
target_link_libraries(bugs-host PUBLIC weft Threads::Threads)

add_executable(bugs kernels.c)
target_compile_options(bugs PRIVATE -O0)
target_link_libraries(bugs PRIVATE bugs-host)

if(WEFT_HAVE_CUDA)
  # nvcc takes about a minute for each architecture, so only `make test-gpu` asks for it.
  add_executable(bugs-gpu EXCLUDE_FROM_ALL)
  weft_cuda_sources(bugs-gpu kernels.c)
  target_link_libraries(bugs-gpu PRIVATE bugs-host)
else()
  add_custom_target(bugs-gpu)
endif()
