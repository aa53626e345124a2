# How the library is compiled for libFuzzer. Only the parsers are optimised, since that trebles a file's time to compile.

function(reel_find_sources result)
  list(TRANSFORM ARGN PREPEND "${PROJECT_SOURCE_DIR}/")
  file(GLOB_RECURSE sources ${ARGN})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Called at the end of the top folder, once every target is there.
function(reel_instrument_for_fuzzing)
  reel_find_sources(parsers io/*.cpp core/dim_text.cpp core/internal/einsum_equation.cpp)
  set_property(SOURCE ${parsers} APPEND PROPERTY COMPILE_OPTIONS -O1 -fsanitize=fuzzer-no-link)
  set_property(SOURCE ${parsers} PROPERTY SKIP_PRECOMPILE_HEADERS ON)

  # These check what a parser has read, so their coverage guides libFuzzer too.
  reel_find_sources(checkers core/dim.cpp core/op.cpp core/ops/*.cpp core/internal/contraction_order.cpp
                    data/table_encoder.cpp graph/internal/builder.cpp nn/checkpoint.cpp nn/saved_model.cpp
                    nn/state_dict.cpp nn/internal/architecture.cpp nn/internal/*checkpoint*.cpp nn/internal/*_state.cpp
                    nn/internal/weights.cpp)
  set_property(SOURCE ${checkers} APPEND PROPERTY COMPILE_OPTIONS -fsanitize-coverage=inline-8bit-counters,pc-table)

  reel_find_sources(unused capi/*.cpp debug/*.cpp gpu/*.cpp ml/*.cpp plot/*.cpp)
  set_property(SOURCE ${unused} PROPERTY HEADER_FILE_ONLY ON)

  # The scalar target is enough here. Highway's sine converts NaN to an integer there, in a lane that reel recomputes.
  target_compile_definitions(reel PRIVATE "HWY_BROKEN_TARGETS=(HWY_AVX3|HWY_AVX2|HWY_SSE4)" HWY_BROKEN_EMU128=1)
  reel_find_sources(simd cpu/simd/*.cpp)
  set_property(SOURCE ${simd} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=float-cast-overflow)

  reel_find_sources(with_json tests/fuzz/recipe.cpp tests/fuzz/trees.cpp)
  set_source_files_properties(${with_json} TARGET_DIRECTORY fuzz PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

  foreach(target IN ITEMS reel op_table fuzz_targets)
    target_precompile_headers(${target} PRIVATE ${REEL_STANDARD_HEADERS})
  endforeach()
  target_compile_options(reel PRIVATE "SHELL:-Xclang -fno-pch-timestamp")  # for ccache
endfunction()
