# Going on without lost ranks.
add_library(shrink-bed OBJECT bed.c)
target_link_libraries(shrink-bed PUBLIC harness)

foreach(topic teams windows)
  weft_test(shrink-${topic} ${topic}.c)
  target_link_libraries(test-shrink-${topic} PRIVATE shrink-bed host-support)
endforeach()
