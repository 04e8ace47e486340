# The proxy route. The same cases run on the CPU, on the fake driver, and in ../gpu/network.cu.
add_library(proxy-cases OBJECT bed.c kills.c lifetimes.c order.c statistics.c traffic.c)
target_link_libraries(proxy-cases PUBLIC harness)

add_library(proxy-losses OBJECT losses.c)
target_link_libraries(proxy-losses PUBLIC harness)

weft_test(proxy cpu.c in_thread.c on_cpu.c)
weft_fake_test(fake-proxy fake.c in_thread.c)
target_compile_definitions(test-fake-proxy PRIVATE WF_PLATFORM="fake/platform.h")
foreach(target test-proxy test-fake-proxy)
  target_link_libraries(${target} PRIVATE proxy-cases proxy-losses host-support)
endforeach()

target_sources(test-proxy PRIVATE opening.c stalls.c strangers.c)
target_link_options(test-proxy PRIVATE LINKER:--wrap=dlopen)
