# shellcheck shell=bash
# For the scripts in this folder, which run in the checkout's root. Each makes the builds that it needs.
# shellcheck source=tools/setup.sh
source tools/setup.sh

install_packages ccache valgrind
# Several builds have the same CUDA code, which takes most of the time.
export CI=true CMAKE_CUDA_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_DIR=$cache/ccache
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime

# Each architecture costs minutes of compiling. .ci/wheel builds the default ones.
export CUDAARCHS=${CUDAARCHS:-90}

# from_build VARIABLE: its value in the main build.
from_build() { sed -n "s/^$1:[A-Z]*=//p" build/CMakeCache.txt; }
