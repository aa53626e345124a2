find_package(reel 0.1 REQUIRED COMPONENTS static)
add_executable(static_xor ../../../api/xor.cpp)
target_link_libraries(static_xor PRIVATE reel::static)
set_target_properties(static_xor PROPERTIES OUTPUT_NAME xor)
