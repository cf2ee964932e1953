add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE tabi_tool_library)
