# shellcheck shell=bash
# The spec's own OS packages.

apply() {
  with_lines pkg_install -- < <(setting packages)
}
