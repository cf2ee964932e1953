# The port builds the checkout that it lies in. In a copy of the port, such as one in your own
# registry, give it a git URL and the full hash of a commit.
set(tabi_url "")
set(tabi_commit "")

get_filename_component(tabi_checkout "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
