add_library(net-bed OBJECT bed.c)
target_link_libraries(net-bed PUBLIC harness)

foreach(topic moving)
  weft_test(net-${topic} ${topic}.c)
  target_link_libraries(test-net-${topic} PRIVATE net-bed)
endforeach()
