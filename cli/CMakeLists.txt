add_subdirectory(common)

add_executable(weft-cli attempt.c check.c child.c completion.c external.c forward.c gpus.c hosts.c
                        main.c mps.c options.c output.c ranks.c run.c service.c signals.c supervise.c
                        tree.c)
set_target_properties(weft-cli PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft-cli PRIVATE weft_command weft_base weft_trace)

# `weft completion` prints the same scripts, for installations that have no share/.
set(embedded "")
foreach(shell bash zsh fish)
  file(READ completion/weft.${shell} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  string(APPEND embedded "const char completion_${shell}[] = {${bytes}0};\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS completion/weft.${shell})
endforeach()
file(CONFIGURE OUTPUT scripts.c CONTENT "${embedded}")
target_sources(weft-cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/scripts.c)

configure_file(weft.1.in weft.1 @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weft.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

# Debian's zsh looks in site-functions under /usr/local, but in vendor-completions under /usr.
set(WEFT_ZSH_COMPLETIONS ${CMAKE_INSTALL_DATADIR}/zsh/site-functions
    CACHE STRING "Where zsh's completion is installed")
install(FILES completion/weft.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME weft)
install(FILES completion/weft.zsh DESTINATION ${WEFT_ZSH_COMPLETIONS} RENAME _weft)
install(FILES completion/weft.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

add_subdirectory(doctor)
add_subdirectory(wrappers)
