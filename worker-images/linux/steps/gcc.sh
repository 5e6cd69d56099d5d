# shellcheck shell=bash
# The picked GCC, in a folder that only the job's PATH has. The system's own gcc stays as it is.

apply() {
  local major tool folder=/opt/fleet/gcc/bin
  major=$(setting gcc)
  with_lines pkg_install < <(gcc_packages "$major")
  mkdir -p "$folder"
  for tool in gcc g++ cpp gcov gcc-ar gcc-nm gcc-ranlib; do ln -sf "$(gcc_program "$tool" "$major")" "$folder/$tool"; done
  ln -sf "$(gcc_program gcc "$major")" "$folder/cc"
  ln -sf "$(gcc_program g++ "$major")" "$folder/c++"
  # GCC finds these on PATH, where a conda package's binutils would come before the system's.
  ln -sft "$folder" /usr/bin/as /usr/bin/ld
  "$folder/g++" --version
}
