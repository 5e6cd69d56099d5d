#!/bin/bash
# shellcheck source-path=SCRIPTDIR/..
# selftest.sh full: checks the tools that a job finds against the picks, then compiles, caches and runs.
#   It leaves each toolkit's program in selftest/probe.
# selftest.sh probe: checks only what can differ from one boot to the next, with the programs of a full test.
set -Eeuo pipefail
shopt -s inherit_errexit
job_path=$PATH job_home=$HOME
source lib/common.sh
export PATH=$job_path HOME=$job_home
cd selftest
tool=$(setting cache.tool)

# expect WHAT FOUND PICKED: a pick of 3.12 is met by 3.12.4, and one of 9.10.2.21 by a header's 9.10.2.
expect() {
  [[ $2 && ($2. == "$3".* || $3. == "$2".*) ]] || die "$1 is ${2:-missing}, but $3 was picked."
  echo "$1 $2"
}

first_version() { "$@" | grep -oE '[0-9]+(\.[0-9]+)+' | sed -n 1p; }

# check_library NAME builds a program with the library, and compares its header's version with the pick.
check_library() {
  local macros stems
  has "$1" || return 0
  mapfile -t macros < <(setting "libraries.$1.version_macros")
  mapfile -t stems < <(setting "libraries.$1.file_stems")
  printf '#include <%s>\n#include <cstdio>\nint main() { std::printf("%%d.%%d.%%d", %s, %s, %s); }\n' \
    "$(setting "libraries.$1.header")" "${macros[@]}" >"$1.cpp"
  g++ -I"$CUDA_PATH/include" "$1.cpp" -o "$1" -l"${stems[0]}"
  expect "$1" "$("./$1")" "$(setting "$1.version")"
}

check_driver() {
  local version floor last
  command -v nvidia-smi >/dev/null || die "nvidia-smi is missing, so this image has no NVIDIA driver."
  version=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader) || die "nvidia-smi: $version"
  version=${version%%$'\n'*}
  if has driver; then
    expect driver "$version" "$(setting driver.version)"
    return
  fi
  floor=$(setting image_driver.floor) last=$(setting image_driver.last_branch)
  printf '%s\n' "$floor" "$version" | sort --check=quiet --version-sort ||
    die "The image's driver is $version, but $(setting image_driver.floor_reason)."
  [[ ! $last ]] || ((${version%%.*} <= last)) ||
    die "The image's driver is $version, but $(setting image_driver.last_branch_reason)."
  echo "driver $version, the image's own"
}

check_services() {
  ! has docker || docker version --format 'docker {{.Server.Version}}'
  ! has_gpu || check_driver
}

check_versions() {
  local library
  ! has gcc || expect gcc "$(gcc -dumpfullversion)" "$(setting gcc)"
  ! has gcc || expect g++ "$(g++ -dumpfullversion)" "$(setting gcc)"
  git --version
  ! has conda || conda --version
  ! has conda.python || expect python "$(first_version python --version)" "$(setting conda.python)"
  ! has cache || expect "$tool" "$(first_version "$tool" --version)" "$(setting cache.version)"
  ! serves jenkins || expect java "$(first_version "$JAVA_PREFIX/bin/java" --version)" "$JAVA_VERSION"
  ! has aws_cli || command aws --version
  ! has sudo || sudo --non-interactive echo "sudo: ok"
  check_services
  for library in $(setting libraries); do check_library "$library"; done
}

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

# run_program SOURCE [PROGRAM]
run_program() {
  local output
  output=$(timeout 300 "${2:-./program}") && [[ $output == ok ]] || die "$1 was compiled, but did not run correctly."
  echo "$1: ok"
}

gpu_architectures() { nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d .; }

nvcc_architectures() { nvcc --list-gpu-code | sed s/sm_//; }

# A toolkit's architectures, and this GPU's in case the pool builds for others.
architecture_flags() {
  local arch
  {
    setting "$1.archs" | tr -d .
    if has_gpu; then gpu_architectures | grep -xFf <(nvcc_architectures) || true; fi
  } | sort -u | while read -r arch; do echo "-gencode=arch=compute_$arch,code=sm_$arch"; done
}

# check_toolkit PATH, for the settings of the toolkit that the environment points to.
check_toolkit() {
  local flags series
  series=$(setting "$1.series")
  expect nvcc "$(first_version nvcc --version)" "$series"
  mapfile -t flags < <(architecture_flags "$1")
  build kernel.cu nvcc "${flags[@]}"
  if ! has_gpu; then
    echo "kernel.cu: compiled; this type has no GPU to run it"
    return
  fi
  run_program kernel.cu
  mv program "probe/$series.program"
  # The GPUs for which this test would have built another program.
  nvcc_architectures | grep -vxFf <(printf '%s\n' "${flags[@]##*sm_}") >"probe/$series.lacks" || true
}

# Exits with OTHER_GPU if the programs cannot vouch for this machine.
probe() {
  local program gpus
  check_services
  has_gpu && has cuda || return 0
  gpus=$(gpu_architectures)
  if grep -qxF "$gpus" "$PROBE"/*.lacks; then exit "$OTHER_GPU"; fi
  for program in "$PROBE"/*.program; do
    run_program "The probe of CUDA $(basename "$program" .program)" "$program"
  done
}

if [[ $1 == probe ]]; then
  probe
  exit
fi
check_versions
has gcc || exit 0
if [[ $tool == sccache ]]; then
  # A job starts its own, which then has that job's environment and limits.
  trap 'sccache --stop-server &>/dev/null || true' EXIT
  sccache --stop-server &>/dev/null || true
  sccache --start-server
fi
build hello.cpp g++
run_program hello.cpp
! has cuda || check_toolkit cuda
for name in $(setting other_cudas); do
  # shellcheck source=/dev/null
  source "/etc/fleet/cuda-$(setting "other_cudas.$name.series").sh"
  check_toolkit "other_cudas.$name"
done
