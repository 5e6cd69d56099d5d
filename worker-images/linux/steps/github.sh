# shellcheck shell=bash
# What GitHub's runner and common actions need: the runner's libraries, the tool cache and PowerShell.
# The runner itself comes with its order, since a pinned one expires.

TOOL_CACHE=/opt/hostedtoolcache
POWERSHELL_FOLDER=/opt/fleet/powershell
POWERSHELL_SITE=https://github.com/PowerShell/PowerShell/releases/download
POWERSHELL_VERSION=7.6.5
# From NixOS/nixpkgs.
declare -A POWERSHELL_SHA256=(
  [x64]=b34ab3b19acac1d3d4d0d3cfdb02acf62f457b0b6a962ff008132033f7566844
  [arm64]=ed4084f215d8bce2edd23aa7cb1f1e7b0818e41363a635a22065d2701b6141df
)

# Few jobs need it, so a mirror that lacks it does not fail the worker.
fetch() {
  local arch
  ! command -v pwsh >/dev/null || return 0
  arch=$(setting arch | sed s/x86_64/x64/)
  (download "$POWERSHELL_SITE/v$POWERSHELL_VERSION/powershell-$POWERSHELL_VERSION-linux-$arch.tar.gz" \
    "$DOWNLOADS/powershell.tar.gz" has_sha256 "${POWERSHELL_SHA256[$arch]}") ||
    echo "Going on without PowerShell: steps with \`shell: pwsh\` will fail on this worker."
}

install_powershell() {
  mkdir -p "$POWERSHELL_FOLDER"
  tar --extract --file "$1" --directory "$POWERSHELL_FOLDER" --no-same-owner
  chmod +x "$POWERSHELL_FOLDER/pwsh"
  ln -sf "$POWERSHELL_FOLDER/pwsh" /usr/local/bin/pwsh
}

apply() {
  has system.runner_packages || die "The runner's libraries are not known for $(setting os)."
  with_lines pkg_install < <(setting system.runner_packages)
  install --directory --owner="$JOB_USER" --group="$JOB_USER" "$TOOL_CACHE"
  [[ ! -f $DOWNLOADS/powershell.tar.gz ]] || install_powershell "$DOWNLOADS/powershell.tar.gz"
}
