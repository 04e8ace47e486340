# A user's project, with an installed Weft.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES C)

find_package(Weft 1.0 REQUIRED)
add_executable(shared ${HEAT})
target_link_libraries(shared PRIVATE weft::weft Threads::Threads)
# The wheel has none.
if(TARGET weft::weft_static)
  add_executable(static ${HEAT})
  target_link_libraries(static PRIVATE weft::weft_static Threads::Threads)
endif()
