add_library(failures-bed OBJECT bed.c ../proxy/bed.c ../proxy/on_cpu.c)
target_link_libraries(failures-bed PUBLIC harness)

foreach(topic aborts deaths silence timeouts)
  weft_test(failures-${topic} ${topic}.c)
  target_link_libraries(test-failures-${topic} PRIVATE failures-bed host-support)
endforeach()

add_executable(notice notice.c)
target_link_libraries(notice PRIVATE failures-bed host-support)
