# Multicast objects, fabric handles and suspension, on the fake driver.
add_library(switch-bed OBJECT bed.c)
target_link_libraries(switch-bed PUBLIC harness fake-headers)

foreach(topic fabric faults multicast namespaces pieces suspension)
  weft_fake_test(switch-${topic} ${topic}.c)
  target_link_libraries(test-switch-${topic} PRIVATE switch-bed host-support)
endforeach()
weft_fake_test(switch-old-driver OLD old_driver.c)
target_link_libraries(test-switch-old-driver PRIVATE switch-bed host-support)
