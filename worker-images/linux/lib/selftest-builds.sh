# shellcheck shell=bash disable=SC2154
# The self-test's builds. They run in a copy of selftest/, and selftest.sh sets `tool` to the compiler cache, if any.

cache_hits() {
  if [[ $tool == ccache ]]; then
    ccache --print-stats | awk '/^(direct|preprocessed)_cache_hit/ { hits += $2 } END { print hits }'
  else
    sccache --show-stats | awk '/^Cache hits +[0-9]+$/ { print $3 }'
  fi
}

recompile_hits() {
  local before
  before=$(cache_hits)
  rm program.o
  "$tool" "$@" || exit
  (($(cache_hits) > before))
}

# build SOURCE COMPILER FLAG...: leaves ./program, linked from the object that the cache gave back.
build() {
  local source=$1 compile=("${@:2}" -c "$1" -o program.o)
  # New to the cache, so that a hit proves that this worker can write as well as read.
  echo "int unique_$(tr -d - </proc/sys/kernel/random/uuid);" >>"$source"
  ${tool:+"$tool"} "${compile[@]}"
  if [[ $tool ]]; then
    # sccache stores a result after it has answered.
    retry recompile_hits "${compile[@]}" || die "Compiling $source again did not hit $tool."
    echo "$source: the second compile hit $tool"
  fi
  "${@:2}" program.o -o program
}

# run_program WHAT PROGRAM ARGUMENT...
run_program() {
  local output
  # A library may print lines of its own first, as NCCL does with NCCL_DEBUG.
  output=$(timeout 300 "${@:2}") && [[ $'\n'$output$'\n' == *$'\nok\n'* ]] ||
    die "$1 was compiled, but did not run correctly."
  echo "$1: ok"
}

# expect_output BUILD WANTED
expect_output() {
  local output
  output=$(./program)
  [[ $output == "$2" ]] ||
    die "$tool gave a wrong object: $1 prints '$output', and should print '$2'. Set another \`cache\` for this pool."
}

# compare_with_plain_build SOURCE COMPILER FLAG...: fails if the cache loses a define, or ignores a change of one.
compare_with_plain_build() {
  local source=$1 compiler=("${@:2}" '-DSELFTEST_TEXT="quoted"') plain
  "${compiler[@]}" -DSELFTEST_NUMBER=7 "$source" -o program
  plain=$(./program)
  [[ $plain == "quoted 7" ]] || die "$source prints '$plain' even without $tool, and should print 'quoted 7'."
  build "$source" "${compiler[@]}" -DSELFTEST_NUMBER=7
  expect_output "the cached build of $source" "$plain"
  "$tool" "${compiler[@]}" -DSELFTEST_NUMBER=8 -c "$source" -o program.o
  "${@:2}" program.o -o program
  expect_output "$source with a changed define" "quoted 8"
  echo "$source: the cached build matches the plain one"
}

# call_library NAME FILE_STEM builds NAME.cpp, which loads the library and, where there is a GPU, uses it.
call_library() {
  local use=load
  ! has_gpu || use=gpu
  nvcc -Wno-deprecated-gpu-targets "$1.cpp" -l"$2" -o program
  run_program "$1.cpp" ./program "$use"
}

# check_library NAME compares the library's header with the pick, and calls the library.
check_library() {
  local macros stems
  mapfile -t macros < <(setting "libraries.$1.version_macros")
  mapfile -t stems < <(setting "libraries.$1.file_stems")
  printf '#include <%s>\n#include <cstdio>\nint main() { std::printf("%%d.%%d.%%d", %s, %s, %s); }\n' \
    "$(setting "libraries.$1.header")" "${macros[@]}" >version.cpp
  g++ -I"$CUDA_PATH/include" version.cpp -o program
  expect "$1" "$(./program)" "$(setting "$1.version")"
  call_library "$1" "${stems[0]}"
}

compile_thrust() {
  nvcc -Wno-deprecated-gpu-targets -std=c++17 -c thrust.cu -o program.o
  echo "thrust.cu: compiled"
}

has_recent_cmake() {
  command -v cmake >/dev/null && printf '%s\n' 3.18 "$(first_version cmake --version)" | sort --check=quiet --version-sort
}

# Builds through the launchers that a job's CMake finds. A worker has CMake only if its pool asks for it.
check_debug_build() (
  local with_cuda=OFF
  if ! has_recent_cmake; then
    echo "CMake's Debug build: skipped, since this pool has no CMake 3.18 or later"
    ! has cuda || compile_thrust
    return
  fi
  ! has cuda || with_cuda=ON
  # The pool's `env` may point these at files of a job's checkout.
  unset CMAKE_GENERATOR CMAKE_TOOLCHAIN_FILE CXXFLAGS CUDAFLAGS LDFLAGS
  export CXX=g++
  cmake -S . -B debug --log-level=WARNING -DCMAKE_BUILD_TYPE=Debug -DSELFTEST_CUDA="$with_cuda"
  cmake --build debug --parallel 4
  [[ $(debug/defines) == "quoted 7" ]] || die "CMake's Debug build lost a define: it prints '$(debug/defines)'."
  run_program "CMake's Debug build" debug/hello
)
