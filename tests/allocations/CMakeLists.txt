# A program of its own, since it replaces malloc.
reel_add_tests(allocations)
set_property(TEST allocations APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
