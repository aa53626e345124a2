reel_add_tests(ops)
reel_use_internals(test_ops)

# The table without its suites, which the parity check runs too.
get_target_property(suite_sources test_ops SOURCES)
set(table_sources ${suite_sources})
list(FILTER table_sources EXCLUDE REGEX "(suites?|_test)\\.cpp$")
list(REMOVE_ITEM suite_sources ${table_sources})
set_property(TARGET test_ops PROPERTY SOURCES ${suite_sources})
add_library(op_table OBJECT ${table_sources})
target_link_libraries(op_table PUBLIC test_support)
target_link_libraries(test_ops PRIVATE op_table)
reel_set_warnings(op_table)
reel_precompile(op_table REUSE_FROM test_support)

# These hold the loops over every element, and are too slow unoptimised.
set(level -O2)
if(REEL_SANITIZE)
  set(level -O1)  # instrumented code takes long to optimise
endif()
set_source_files_properties(array.cpp placement.cpp trial.cpp references.cpp product_sweep_test.cpp
                            convolution_sweep_test.cpp layout_sweep_test.cpp accuracy_test.cpp
                            PROPERTIES COMPILE_OPTIONS ${level} SKIP_PRECOMPILE_HEADERS ON)

# The table runs once on each SIMD target. The test `ops` takes the scalar one, which every machine has.
# It uses three threads on any machine, and waiting ones that spin would starve the others.
set(environment REEL_OFFLINE=1 OMP_WAIT_POLICY=passive)
set_property(TEST ops PROPERTY ENVIRONMENT ${environment} REEL_SIMD=scalar)
foreach(target IN ITEMS avx512 avx2 sse4 neon)
  add_test(NAME ops_${target} COMMAND test_ops --gtest_brief=1)
  set_tests_properties(ops_${target} PROPERTIES ENVIRONMENT "${environment};REEL_SIMD=${target}"
                                                SKIP_REGULAR_EXPRESSION "this machine lacks the SIMD target")
endforeach()
