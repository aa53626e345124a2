# scripts/bench builds the programs in peer/, as they need libtorch.
add_executable(workloads workloads.cpp)
target_link_libraries(workloads PRIVATE reel::reel)
reel_set_warnings(workloads)
