add_library(weft_command STATIC complete.c help.c installed.c progress.c spelling.c syntax.c
                                values.c wrap.c)
target_include_directories(weft_command PRIVATE ${PROJECT_SOURCE_DIR}/include)
