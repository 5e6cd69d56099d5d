# shellcheck shell=bash
# Puts the job's home folder and Docker's data on the NVMe instance store, with what they already hold.

LABEL=fleet-local
MOUNT=/mnt/fleet
# From version 29 on, Docker keeps images with containerd.
FOLDERS=("/home/$JOB_USER" /var/lib/docker /var/lib/containerd)
DOCKER_UNITS=(docker.socket docker.service containerd.service)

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

mount_store() {
  local device
  device=$(labelled_device "$@" || true)
  if [[ ! $device ]]; then
    pkg_installed mdadm e2fsprogs || pkg_install mdadm e2fsprogs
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

apply() {
  local disks store unit folder running=()
  if ! on_fleet || [[ $FLEET_PURPOSE == builder ]]; then
    echo "An image holds only the root volume, so nothing moves to the instance store here."
    return 0
  fi
  mapfile -t disks < <(store_disks)
  if ((${#disks[@]} == 0)); then
    echo "This type has no NVMe instance store, so everything stays on the root volume."
    return 0
  fi
  # An image may mount the store itself, as AWS's deep learning images do.
  store=$(first_mount_point "${disks[@]}")
  if [[ ! $store ]]; then
    mount_store "${disks[@]}"
    store=$MOUNT
  fi
  for unit in "${DOCKER_UNITS[@]}"; do
    if systemctl is-active --quiet "$unit"; then running+=("$unit"); fi
  done
  ((${#running[@]} == 0)) || systemctl stop "${running[@]}"
  for folder in "${FOLDERS[@]}"; do move_to_store "$folder" "$store"; done
  ((${#running[@]} == 0)) || restart_units "${running[@]}"
}
