# Fuzzers exist in clang's build with the address sanitizer. Elsewhere weft_fuzzer does nothing.
if(CMAKE_C_COMPILER_ID STREQUAL "Clang" AND WEFT_SANITIZE MATCHES "address")
  # The library once more, so that the other tests do not pay for the coverage counters.
  add_library(weft_fuzzed STATIC)
  foreach(part weft_base weft_trace weft_rest)
    get_target_property(sources ${part} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.c$")
    list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/ REGEX "^[^/]")
    target_sources(weft_fuzzed PRIVATE ${sources})
    target_include_directories(weft_fuzzed PUBLIC $<TARGET_PROPERTY:${part},INCLUDE_DIRECTORIES>)
  endforeach()
  target_include_directories(weft_fuzzed PUBLIC .)
  target_compile_options(weft_fuzzed PUBLIC -fsanitize=fuzzer-no-link)
  target_link_libraries(weft_fuzzed PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
endif()

# weft_fuzzer(NAME SOURCES... [WRAP FUNCTIONS...]): fuzz.sh runs every program in fuzzers/.
function(weft_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" WRAP)
  if(NOT TARGET weft_fuzzed)
    return()
  endif()
  add_executable(fuzz-${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(fuzz-${name} PRIVATE weft_fuzzed)
  list(TRANSFORM arg_WRAP PREPEND LINKER:--wrap=)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer ${arg_WRAP})
  set_target_properties(fuzz-${name} PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzzers)
endfunction()

set(taped epoll_wait poll wf_back_off wf_lap wf_clock wf_tcp_accept wf_tcp_connect wf_tcp_is_refused
          wf_tcp_listen wf_tcp_reserve wf_wire_flush wf_wire_open wf_wire_receive)

weft_fuzzer(address address.c)
weft_fuzzer(wire wire.c)
weft_fuzzer(relay relay.c)
weft_fuzzer(muster muster.c tape.c WRAP ${taped})
weft_fuzzer(exchange exchange.c tape.c WRAP ${taped} wf_curve)
weft_fuzzer(meeting meeting.c tape.c WRAP ${taped} wf_socket_bind wf_socket_connect)
weft_fuzzer(launcher launcher.c tape.c ../../cli/hosts.c ../../cli/signals.c WRAP ${taped})
weft_fuzzer(mirror mirror.c tape.c WRAP ${taped} wf_canary_start wf_futex_wait wf_start_thread)
weft_fuzzer(accord accord.c tape.c WRAP ${taped} wf_futex_wait)
weft_fuzzer(entries entries.c WRAP wf_latch_loss wf_net_close wf_net_poll wf_net_send wf_net_where
            wf_stage_admit wf_stage_fetch wf_stage_mark wf_stage_passed wf_stage_read wf_stage_rest
            wf_stage_wait wf_stage_word wf_stage_write)
