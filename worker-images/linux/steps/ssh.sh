# shellcheck shell=bash
# The SSH server, and sudo for a host's owner. AWS's images have both. The agent decides who gets in.

apply() {
  pkg_installed openssh-server sudo || pkg_install openssh-server sudo
}
