# reel's side of scripts/check-parity, which builds it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(parity EXCLUDE_FROM_ALL ${sources} "$<FILTER:$<TARGET_OBJECTS:test_support>,EXCLUDE,main\\.cpp>")
target_link_libraries(parity PRIVATE op_table)
reel_use_internals(parity)
reel_set_warnings(parity)
