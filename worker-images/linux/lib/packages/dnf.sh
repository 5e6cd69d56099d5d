# shellcheck shell=bash disable=SC2034
# The verbs of ../packages.sh, for dnf 4.
#
# Each step has a cache of its own, which is deleted when the step is done. dnf locks a cache while it downloads, so
# steps that shared one could not overlap. They start from one shared copy of the package lists.

# rpm's scripts never ask.
PKG_UNATTENDED=()
DNF_LOCK_SECONDS=600
DNF_LISTS=$STATE/dnf-lists
VERSION_LOCKS=/etc/dnf/plugins/versionlock.list

dnf_in() {
  local cache=$1
  shift
  # Left by a kill. After a reboot their numbers can be those of other processes, which dnf would wait for.
  rm -f "$cache"/*_lock.pid
  # Without keepcache, a step's first install would delete what was fetched for its later ones.
  dnf --assumeyes --setopt={cachedir="$cache",keepcache=True,install_weak_deps=False,strict=True} "$@"
}

# with_lock NAME COMMAND... keeps out the steps that download in the background.
with_lock() (
  exec {lock}>"$RUN/$1.lock"
  flock "$lock"
  "${@:2}"
)

copy_lists() {
  mkdir -p "$DNF_LISTS" "$DOWNLOADS/dnf"
  cp --archive --reflink=auto "$DNF_LISTS/." "$DOWNLOADS/dnf"
}

run_dnf() {
  [[ -d $DOWNLOADS/dnf ]] || with_lock dnf-lists copy_lists
  dnf_in "$DOWNLOADS/dnf" "$@"
}

# dnf writes NAME-VERSION. --allowerasing lets curl replace curl-minimal.
dnf_install() {
  local word words=()
  for word in "$@"; do
    if [[ $word == [-/]* ]]; then words+=("$word"); else words+=("${word/=/-}"); fi
  done
  run_dnf install --allowerasing "${words[@]}"
}

# dnf would wait for its own lock without end, and rpm not at all.
wait_for_dnf() {
  python3 lib/wait_for_locks.py "$DNF_LOCK_SECONDS" /var/lib/dnf/rpmdb_lock.pid "$(rpm --eval '%{_rpmlock_path}')"
}

# Amazon Linux passes over a repository that does not answer, and would then call its packages unknown.
# Its own and those of dnf_repository must answer. Any others came with the image, and no step needs them.
pkg_refresh() {
  with_lock dnf-lists retry dnf_in "$DNF_LISTS" makecache --refresh --setopt=amazonlinux.skip_if_unavailable=False &&
    with_lock dnf-lists copy_lists
}

# dnf needs no copy: rpm's database can be read during an install, and holds each package whole or not at all.
pkg_snapshot() { :; }

pkg_fetch() { dnf_install --downloadonly "$@"; }

# only_installed PACKAGE... prints those that rpm knows.
only_installed() {
  local package
  for package in "$@"; do
    if pkg_installed "$package"; then echo "$package"; fi
  done
}

# rpm records a package before it runs its script, and removes the version that it replaces last of all.
pkg_recover() {
  local incoming outgoing package
  wait_for_dnf
  mapfile -t incoming < <(python3 lib/packages/dnf_interrupted.py incoming)
  mapfile -t incoming < <(only_installed "${incoming[@]}")
  ((${#incoming[@]})) || return 0
  echo "Finishing an interrupted installation."
  mapfile -t outgoing < <(python3 lib/packages/dnf_interrupted.py outgoing)
  for package in $(only_installed "${outgoing[@]}"); do
    if (($(rpm --query "${package%-*-*}" | wc -l) > 1)); then rpm --erase --nodeps --noscripts "$package"; fi
  done
  # One that came from a file, or from a repository that is gone, cannot be had again.
  mapfile -t incoming < <(run_dnf repoquery --quiet "${incoming[@]}")
  ((${#incoming[@]} == 0)) || run_dnf reinstall --disableplugin=versionlock "${incoming[@]}"
}

install_or_refresh() {
  pkg_recover
  # The lists can be older than the repository, and another program can take rpm's lock at any time.
  dnf_install "$@" || { pkg_refresh && pkg_recover && dnf_install "$@"; }
}

# A version lock hides other versions, but does not keep dnf from removing the package to settle a conflict.
# The option replaces dnf's own list, so that is named again.
pkg_install() {
  local held
  held=$(sed -n 's/^\([^#!].*\)-[0-9]*:.*/\1/p' "$VERSION_LOCKS" 2>/dev/null | paste -sd ,) || true
  install_or_refresh --setopt="protected_packages=dnf,glob:/etc/dnf/protected.d/*.conf${held:+,$held}" "$@"
}

# Reads locks, as NAME-EPOCH:VERSION-RELEASE.*, and puts them in the place of the old ones of the same names and of
# those that match the pattern, if one is given. The plugin's own command can only add, and takes seconds.
rewrite_locks() {
  local new
  new=$(cat)
  touch "$VERSION_LOCKS"
  NEW=$new DROP=${1:-} awk '
    function name(lock) { sub(/-[0-9]+:.*/, "", lock); return lock }
    BEGIN { count = split(ENVIRON["NEW"], locks, "\n"); for (i = 1; i <= count; i++) replaced[name(locks[i])] }
    !(name($0) in replaced) && !(ENVIRON["DROP"] != "" && $0 ~ ENVIRON["DROP"])
    END { for (i = 1; i <= count; i++) print locks[i] }
  ' "$VERSION_LOCKS" >"$VERSION_LOCKS.next"
  sync "$VERSION_LOCKS.next"
  mv "$VERSION_LOCKS.next" "$VERSION_LOCKS"
}

# lock_available PATTERN PACKAGE... makes these versions the only ones of their names that dnf sees.
lock_available() {
  local locks
  locks=$(run_dnf repoquery --quiet --queryformat '%{name}-%{epoch}:%{version}-%{release}.*' "${@:2}")
  [[ $locks ]] || die "No repository has ${*:2}."
  with_lock dnf-versions rewrite_locks "$1" <<<"$locks"
}

lock_installed() {
  local locks
  locks=$(rpm --query --queryformat '%{NAME}-%{EPOCHNUM}:%{VERSION}-%{RELEASE}.*\n' "$@") || die "$locks"
  with_lock dnf-versions rewrite_locks <<<"$locks"
}

pkg_install_held() {
  local package exact=()
  for package in "$@"; do
    [[ $package != *=* ]] || exact+=("${package/=/-}")
  done
  # First, since an earlier hold would hide these versions.
  ((${#exact[@]} == 0)) || lock_available '' "${exact[@]}"
  install_or_refresh "$@"
  lock_installed "${@%%=*}"
}

# dnf would keep the parts of another driver that nothing asks for by version, or that have since changed their names.
remove_other_driver() {
  local packages
  pkg_recover
  mapfile -t packages < <(rpm --query --all --queryformat '%{VERSION} %{NAME}\n' |
    awk -v v="$1" '$1 ~ /^[0-9][0-9][0-9][.]/ && $1 != v "" && $2 ~ /nvidia|libnv|cuda-drivers/ { print $2 }')
  ((${#packages[@]} == 0)) || run_dnf remove --noautoremove --disableplugin=versionlock "${packages[@]}"
}

pkg_install_driver() {
  remove_other_driver "$1"
  install_or_refresh "${@:2}"
  # Every part, or an upgrade could leave the libraries newer than the loaded module.
  with_lines lock_installed < <(rpm --query --all --queryformat '%{VERSION} %{NAME}\n' | awk -v v="$1" '$1 == v "" { print $2 }')
  # The packages' own script ignores a module that does not build.
  dkms autoinstall
}

pkg_installed() { rpm --query --quiet "$@"; }

# Amazon's images update nothing by themselves, but an image of your own may.
pkg_stop_updates() {
  systemctl mask --quiet --now dnf-makecache.timer dnf-automatic{,-download,-install,-notifyonly}.timer
}

pkg_clean() {
  rm -rf "$DNF_LISTS"
  dnf clean packages
}

# dnf_repository NAME KEY_URL FINGERPRINT URL SETTING...: the settings say whether packages or lists are signed.
dnf_repository() {
  local key=/etc/pki/rpm-gpg/fleet-$1.asc file=/etc/yum.repos.d/fleet-$1.repo home other
  download_key "$2" "$3" "$DOWNLOADS/$1.gpg"
  # rpm reads a key only as text.
  home=$(mktemp -d "$DOWNLOADS/gpg.XXXXXX")
  mkdir -p "${key%/*}"
  gpg --batch --quiet --homedir "$home" --no-default-keyring --keyring "$DOWNLOADS/$1.gpg" --armor --export >"$key"
  # Now, since a download in the background could not add it while an install holds rpm's lock.
  wait_for_dnf
  rpm --import "$key"
  # An image that came with this repository would get past the mirror and the pinned key.
  for other in /etc/yum.repos.d/*.repo; do
    if [[ $other != "$file" ]] && grep -qsF "${4%/*}/" "$other"; then mv "$other" "$other.disabled"; fi
  done
  printf '%s\n' "[fleet-$1]" "name=fleet-$1" "baseurl=$(mirrored "$4")" "gpgkey=file://$key" \
    skip_if_unavailable=False "${@:5}" >"$file.next"
  mv "$file.next" "$file"
}

pkg_prepare_container() {
  timeout 20m dnf --assumeyes --setopt=install_weak_deps=False install findutils python3 shadow-utils sudo util-linux
}
