# conda env create -f environment.yml && conda activate reel
name: reel
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.22
  - ninja
  - ccache
  - pkg-config
  - openblas
  - libopenblas =*=*openmp*
  - libhwy >=1.0.3
  - spdlog
  - nlohmann_json
  - zlib
  - pcre2
  - libcurl
  - libzip
  - dlpack
  - gtest
  - rapidcheck
  - python >=3.11
