# Going on without lost ranks.
add_library(shrink-bed OBJECT bed.c)
target_link_libraries(shrink-bed PUBLIC harness)

foreach(topic faults teams windows)
  weft_test(shrink-${topic} ${topic}.c)
  target_link_libraries(test-shrink-${topic} PRIVATE shrink-bed host-support)
endforeach()
target_link_options(test-shrink-faults PRIVATE LINKER:--wrap=wf_wire_queue,--wrap=wf_team_enter)
weft_fake_test(shrink-gpus gpus.c)
target_link_libraries(test-shrink-gpus PRIVATE switch-bed host-support)
