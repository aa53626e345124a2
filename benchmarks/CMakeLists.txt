# scripts/bench builds the programs in peer/, as they need libtorch.
add_executable(workloads workloads.cpp)
target_link_libraries(workloads PRIVATE reel::reel)
reel_set_warnings(workloads)

add_executable(load_csv load_csv.cpp)
target_link_libraries(load_csv PRIVATE reel::reel)
reel_set_warnings(load_csv)

find_package(Threads REQUIRED)
add_executable(serving serving.cpp)
target_link_libraries(serving PRIVATE reel::reel Threads::Threads)
reel_set_warnings(serving)

add_executable(fit_overhead fit_overhead.cpp)
target_link_libraries(fit_overhead PRIVATE reel::reel)
reel_set_warnings(fit_overhead)

if(TARGET reel::distributed)
  add_executable(data_parallel data_parallel.cpp)
  target_link_libraries(data_parallel PRIVATE reel::distributed)
  reel_set_warnings(data_parallel)
endif()
