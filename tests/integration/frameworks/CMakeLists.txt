tabi_own_plugin(array_plugin array_plugin.cpp runtime_plugin.cpp)
tabi_add_pytest(frameworks "ARRAY_PLUGIN=$<TARGET_FILE:array_plugin>")
