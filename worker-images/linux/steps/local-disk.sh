# shellcheck shell=bash
# Puts Docker's data, and with `local_disk` the job's home folder, on the NVMe instance store with what they hold.

LABEL=fleet-local
MOUNT=/mnt/fleet
# From version 29 on, Docker keeps images with containerd.
DOCKER_FOLDERS=(/var/lib/docker /var/lib/containerd)
DOCKER_UNITS=(docker.socket docker.service containerd.service)
# Unasked, no more than this is copied. A volume that is loading from its snapshot gives a large image in minutes.
MOST_BYTES_TO_COPY=$((100 * 2 ** 20))
WAS_WARM=$STATE/was-warm

# The mounts end with each boot. They are not in fstab, since the store is blank after a stop.
inputs() { cat /proc/sys/kernel/random/boot_id; }

# udev gives each disk several names.
store_disks() {
  local link
  for link in /dev/disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_*; do
    [[ ! -e $link || $link == *-part[0-9]* ]] || readlink -f "$link"
  done | sort -u
}

# Finds the file system that an earlier boot made, on a disk or on the array that udev has assembled again.
labelled_device() { blkid --cache-file /dev/null --match-token "LABEL=$LABEL" --output device "$@" /dev/md[0-9]* | sed -n 1p; }

# Of these disks, or of an array or volume on them. Our own bind mounts come later in the table.
first_mount_point() {
  local devices
  devices=$(lsblk --noheadings --raw --output MAJ:MIN "$@")
  awk 'NR == FNR { wanted[$1]; next } $3 in wanted { print $5; exit }' <(echo "$devices") /proc/self/mountinfo
}

install_store_tools() { pkg_installed mdadm e2fsprogs || pkg_install mdadm e2fsprogs; }

mount_store() {
  local device
  device=$(labelled_device "$@" || true)
  if [[ ! $device ]]; then
    # A single disk needs no mdadm.
    if (($# > 1)) || ! pkg_installed e2fsprogs; then install_store_tools; fi
    device=$1
    if (($# > 1)); then
      # Not the label: blkid gives an array's name as the label of each of its disks.
      device=/dev/md/fleet-store
      mdadm --create "$device" --run --level=0 --raid-devices=$# "$@"
    fi
    # AWS hands the store over trimmed, and trimming it again takes minutes.
    mkfs.ext4 -q -F -m 0 -E nodiscard -L "$LABEL" "$device"
  fi
  mkdir -p "$MOUNT"
  mount --options noatime "$device" "$MOUNT"
}

move_to_store() {
  local folder=$1 copy=$2/fleet/${1##*/}
  [[ -d $folder && ! $folder -ef $copy ]] || return 0
  if [[ ! -d $copy ]]; then
    mkdir -p "${copy%/*}"
    rm -rf "$copy.partial"
    cp --archive --one-file-system "$folder/." "$copy.partial"
    mv "$copy.partial" "$copy"
  fi
  mount --bind "$copy" "$folder"
  echo "$folder is on the instance store."
}

# Also if it is only starting, as it often is this early in a boot: it would go on with the folders that it has opened.
stop_docker_until_exit() {
  local unit
  running=()
  for unit in "${DOCKER_UNITS[@]}"; do
    if systemctl is-active --quiet "$unit" || [[ $(systemctl list-jobs --no-legend "$unit") ]]; then running+=("$unit"); fi
  done
  ((${#running[@]})) || return 0
  trap 'restart_units "${running[@]}"' EXIT
  systemctl stop "${running[@]}"
}

was_warm() { [[ $(cat "$WAS_WARM" 2>/dev/null) == "$MACHINE" ]]; }

# is_held_with_blank_store MOUNT_POINT DISK...: after a mere reboot, the store still has what a held worker's job left.
is_held_with_blank_store() {
  [[ -e $STATE/machines/$MACHINE/held && ! ($1 && -d $1/fleet) && ! $(labelled_device "${@:2}" || true) ]]
}

# It stops at the limit, where du would walk through all of an image.
docker_holds_much() {
  ! awk -v most="$MOST_BYTES_TO_COPY" '(sum += $1) > most { exit 1 }' \
    < <(find "${DOCKER_FOLDERS[@]}" -xdev -type f -printf '%s\n' 2>/dev/null)
}

docker_has_own_place() {
  local folder
  for folder in "${DOCKER_FOLDERS[@]}"; do
    [[ ! -e $folder || ! -L $folder && $(findmnt --noheadings --output TARGET --target "$folder") == / ]] || return 0
  done
  grep -qs '"data-root"' /etc/docker/daemon.json
}

# store_is_taken MOUNT_POINT DISK...: by a file system that containers cannot run from, or by swap, a volume and so on.
store_is_taken() {
  local mounted
  if [[ $1 ]]; then
    mounted=$(findmnt --noheadings --raw --output FSTYPE,VFS-OPTIONS --mountpoint "$1")
    [[ ! $mounted =~ ^(ext4|xfs)\ rw || $mounted =~ noexec|nosuid ]]
  else
    [[ ! $(labelled_device "${@:2}" || true) && $(wipefs --noheadings "${@:2}") ]]
  fi
}

# store_bytes MOUNT_POINT DISK...
store_bytes() {
  if [[ $1 ]]; then
    df --block-size=1 --output=size "$1" | tail -n 1
  else
    # ext4 takes up to 3% for itself.
    lsblk --bytes --nodeps --noheadings --output SIZE "${@:2}" | awk '{ sum += $1 } END { printf "%.0f\n", sum * 0.97 }'
  fi
}

# why_docker_stays MOUNT_POINT DISK... prints nothing if its data is to move.
why_docker_stays() {
  local store root
  if was_warm && has docker_images; then
    echo "this worker pulled its images before it was stopped"
  elif has local_disk; then
    return
  elif docker_has_own_place; then
    echo "it has been given a place of its own"
  elif docker_holds_much; then
    echo "copying what it holds would lengthen the boot"
  elif store_is_taken "$@"; then
    echo "the instance store is used for something else"
  else
    store=$(store_bytes "$@")
    root=$(df --block-size=1 --output=avail / | tail -n 1)
    ((store >= root)) ||
      echo "the root volume has $((root / 10 ** 9)) GB free, and the instance store only $((store / 10 ** 9))"
  fi
}

apply() {
  local disks store reason folder folders=()
  if ! on_fleet || [[ $FLEET_PURPOSE == builder ]]; then
    echo "An image holds only the root volume, so nothing moves to the instance store here."
    # So that no worker has to install them.
    ! on_fleet || install_store_tools
    return 0
  fi
  mapfile -t disks < <(store_disks)
  if ((${#disks[@]} == 0)); then
    echo "This type has no NVMe instance store, so everything stays on the root volume."
    return 0
  fi
  if ! was_warm && will_be_stopped; then
    echo "$MACHINE" >"$WAS_WARM"
    echo "This worker is about to be stopped, which erases the instance store, so nothing moves there yet."
    return 0
  fi
  # An image may mount the store itself, as AWS's deep learning images do.
  store=$(first_mount_point "${disks[@]}")
  if [[ $FLEET_PURPOSE == host ]] || is_held_with_blank_store "$store" "${disks[@]}"; then
    echo "Everything stays on the root volume, since stopping this host would erase the instance store."
    return 0
  fi
  reason=$(why_docker_stays "$store" "${disks[@]}")
  if [[ $reason ]]; then echo "Docker's data stays where it is, since $reason."; else folders=("${DOCKER_FOLDERS[@]}"); fi
  ! has local_disk || folders+=("/home/$JOB_USER")
  ((${#folders[@]})) || return 0
  if [[ ! $store ]]; then
    mount_store "${disks[@]}"
    store=$MOUNT
  fi
  [[ $reason ]] || stop_docker_until_exit
  for folder in "${folders[@]}"; do move_to_store "$folder" "$store"; done
}
