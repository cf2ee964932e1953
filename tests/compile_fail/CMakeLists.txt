set(flags "-I$<JOIN:$<TARGET_PROPERTY:tabi,INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>")
foreach(topic arguments arrays contracts engines signatures)
  set(source "${CMAKE_CURRENT_SOURCE_DIR}/${topic}.cpp")
  add_executable(twins_${topic} "${source}")
  target_link_libraries(twins_${topic} PRIVATE tabi_develop)
  add_test(NAME compiles.${topic} COMMAND twins_${topic})

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
  file(STRINGS "${source}" cases REGEX "^#ifdef .*// tabi: ")
  foreach(line IN LISTS cases)
    string(REGEX MATCH "^#ifdef ([A-Z_]+) +// (.*)$" _ "${line}")
    add_test(NAME refuses.${CMAKE_MATCH_1}
             COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DFLAGS=${flags}"
                     "-DSOURCE=${source}" "-DCASE=${CMAKE_MATCH_1}" "-DMESSAGE=${CMAKE_MATCH_2}"
                     -P "${CMAKE_CURRENT_SOURCE_DIR}/run.cmake")
  endforeach()
endforeach()

set(mark warns)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  set(mark "(Clang )?warns")
endif()
add_test(NAME warns.lifetimes
         COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DFLAGS=${flags}"
                 "-DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/lifetimes.cpp"
                 "-DMARK=${mark}"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/warnings.cmake")
# Only so that the linter has its flags.
add_library(lifetimes OBJECT EXCLUDE_FROM_ALL lifetimes.cpp)
target_link_libraries(lifetimes PRIVATE tabi_develop)
