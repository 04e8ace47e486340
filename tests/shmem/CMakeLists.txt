add_executable(shmem-pe main.c allocating.c buggy.c forking.c gathering.c grouping.c mistaken.c
                        moving.c threading.c updating.c waiting.c)
add_executable(shmem-kernels kernels.c)
set(programs shmem-pe shmem-kernels)
if(WEFT_HAVE_CUDA)
  add_executable(shmem-kernels-gpu)
  weft_cuda_sources(shmem-kernels-gpu kernels.c)
  list(APPEND programs shmem-kernels-gpu)
endif()
foreach(program IN LISTS programs)
  target_link_libraries(${program} PRIVATE weft_shmem Threads::Threads)
endforeach()
# For the checker's lines.
set_source_files_properties(buggy.c PROPERTIES COMPILE_OPTIONS "-g;-O0")
# These expand a check for every type, which takes long to optimise.
set_source_files_properties(gathering.c moving.c updating.c waiting.c PROPERTIES COMPILE_OPTIONS -O0)
