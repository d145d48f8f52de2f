#!/bin/bash
# reach.sh FOLDER... -- COMMAND...
# Run it under `unshare --mount`. Python or the checkout may lie below a private folder, such as
# root's home. For COMMAND alone that folder is replaced by an empty one that holds just the FOLDERs.
set -euo pipefail
folders=() handles=()
while [ "$1" != -- ]; do
  exec {handle}<"$1"
  folders+=("$1") handles+=("$handle")
  shift
done
shift
for i in "${!folders[@]}"; do
  above=$(dirname "${folders[i]}")
  while [ "$above" != / ]; do
    if [ -d "$above" ] && ! (($(stat -c 0%a "$above") & 1)); then
      mount -t tmpfs -o mode=755 tmpfs "$above"
    fi
    above=$(dirname "$above")
  done
done
for i in "${!folders[@]}"; do
  handle=${handles[i]}
  if [ ! -d "${folders[i]}" ]; then
    install -d "${folders[i]}"
    mount --no-canonicalize --bind -o ro "/proc/self/fd/$handle" "${folders[i]}"
  fi
  exec {handle}<&-
done
exec "$@"
