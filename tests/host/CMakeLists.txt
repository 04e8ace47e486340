# Every program here sees the library's calls through wraps.c, to count them and to fail them.
add_library(host-support OBJECT support.c wraps.c)
target_link_libraries(host-support PUBLIC harness)
foreach(call accept4 aligned_alloc bind calloc connect fallocate fopen free ftruncate __getdelim
        getline getrandom listen malloc memfd_create mmap munmap opendir pthread_create realloc
        recvmsg sendmsg socket wf_fabric_enter)
  target_link_options(host-support INTERFACE LINKER:--wrap=${call})
endforeach()

foreach(topic bad_calls bad_joins exits faults hosts launcher lifetimes registering relays
        options teams topology windows)
  weft_test(${topic} ${topic}.c)
  target_link_libraries(test-${topic} PRIVATE host-support)
endforeach()
add_dependencies(test-launcher weft-cli)
weft_test(libraries libraries.c)
weft_test(waiting waiting.c)
weft_test(sockets sockets.c)
weft_test(wires wires.c)

weft_test(findings findings.c)
target_compile_options(test-findings PRIVATE -g)
