# shellcheck shell=bash
# Docker Engine, and on GPU types NVIDIA's container toolkit.
# An image keeps those that it came with: their packages may clash with ours, and its owner has tested them.
# Only a toolkit whose version the spec names takes the place of the image's.

# came_with_image PROGRAM. The mark tells them from an install of ours, which may have been cut short.
came_with_image() {
  [[ ! -e $STATE/installs-$1 ]] && command -v "$1" >/dev/null && echo "The image has $1, and keeps it." && return
  touch "$STATE/installs-$1"
  return 1
}

apply() {
  local packages=()
  if ! came_with_image dockerd; then
    add_docker_repository
    packages+=("${DOCKER_PACKAGES[@]}")
  fi
  if has container_toolkit && { has replace_container_toolkit || ! came_with_image nvidia-ctk; }; then
    add_container_toolkit_repository
    packages+=("${CONTAINER_TOOLKIT_PACKAGES[@]}")
  fi
  if ((${#packages[@]})); then
    pkg_refresh
    pkg_install_held "${packages[@]}"
  fi
  ! has container_toolkit || nvidia-ctk runtime configure --runtime=docker
  usermod --append --groups docker "$JOB_USER"
  systemctl enable docker
  restart_units docker
}
