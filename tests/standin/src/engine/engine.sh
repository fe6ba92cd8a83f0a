#!/bin/bash
# Runs a container engine as `engine.sh KIND FOLDER`, in new network, mount and cgroup namespaces.
#
# It reads the orders `start`, `stop` and `crash`, and answers each with a line. When its input
# ends, as it does when the test is killed, it removes all that the engine has made.
set -u
kind=$1 folder=$2
readonly CRASHED=3 NOBODY=65534
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin

# Makes the root of this cgroup namespace the root of every hierarchy, and lists them.
mount_cgroups() {
  umount --recursive --lazy /sys/fs/cgroup
  if [ "$(wc -l </proc/self/cgroup)" = 1 ]; then
    hierarchies=(/sys/fs/cgroup)
    mount -t cgroup2 none /sys/fs/cgroup
    return
  fi
  hierarchies=()
  mount -t tmpfs -o mode=755 none /sys/fs/cgroup || return
  for controllers in $(cut -d: -f2 /proc/self/cgroup); do
    hierarchies+=("/sys/fs/cgroup/${controllers#name=}")
    mount --mkdir -t cgroup -o "${controllers/#name=/none,name=}" none "${hierarchies[-1]}" || return
  done
  hierarchies+=(/sys/fs/cgroup/unified)
  mount --mkdir -t cgroup2 none /sys/fs/cgroup/unified
}

# Outlives the engine's namespaces, so that it can remove their cgroups and files.
supervise() {
  name=$(basename "$folder") hierarchies=()
  trap clean_up EXIT
  ip link set lo up && mount_cgroups || exit
  for hierarchy in "${hierarchies[@]}"; do
    mkdir "$hierarchy/$name" || exit
    for file in cpuset.cpus cpuset.mems; do
      if [ "$hierarchy" = /sys/fs/cgroup/cpuset ]; then
        cat "$hierarchy/$file" >"$hierarchy/$name/$file"
      fi
    done
  done
  while
    (
      for hierarchy in "${hierarchies[@]}"; do echo 0 >"$hierarchy/$name/cgroup.procs" || exit; done
      exec setpriv --pdeathsig KILL unshare --pid --kill-child --mount-proc --cgroup --ipc --uts \
        bash "$0" "$kind" "$folder" inside
    )
    [ $? = $CRASHED ]
  do :; done
}

clean_up() {
  for hierarchy in "${hierarchies[@]}"; do
    # The kernel may take a moment to let go of the last processes.
    for _ in {1..50}; do
      [ -d "$hierarchy/$name" ] || break
      find "$hierarchy/$name" -depth -type d -delete || sleep 0.1
    done
  done
  rm -rf --one-file-system "$folder"
}

# Hides what an engine of the machine's own has, and what ours would otherwise write to.
isolate() {
  mount_cgroups || return
  for place in /run /dev/shm /var/lib /opt /etc/docker /etc/cni; do
    [ ! -d $place ] || mount -t tmpfs -o mode=755 none $place || return
  done
  chmod 1777 /dev/shm
  mkdir -p "$folder/tmp" /run/user/$NOBODY
  echo '{}' >"$folder/daemon.json"
  printf '[[registry]]\nlocation = "127.0.0.2"\ninsecure = true\n' >"$folder/registries.conf"
  export HOME=$folder TMPDIR=$folder/tmp CONTAINERS_REGISTRIES_CONF=$folder/registries.conf
  as_user=()
  if [[ $kind = rootless-* ]]; then
    echo "nobody:200000:65536" >/run/subordinate-ids
    mount --bind /run/subordinate-ids /etc/subuid && mount --bind /run/subordinate-ids /etc/subgid
    chown $NOBODY:$NOBODY "$folder" "$folder/tmp" /run/user/$NOBODY
    export XDG_RUNTIME_DIR=/run/user/$NOBODY USER=nobody
    as_user=(setpriv --reuid $NOBODY --regid $NOBODY --clear-groups)
  fi
}

run_engine() {
  local socket=unix://$folder/engine.sock
  local dockerd=(
    dockerd --host "$socket" --data-root "$folder/data" --config-file "$folder/daemon.json"
    --iptables=false --ip-forward=false --bridge=none
  )
  case $kind in
  docker)
    # Debian 12's runsc takes any network namespace of a new kernel for the machine's, and refuses.
    if runsc=$(command -v runsc); then
      printf '{"runtimes": {"runsc": {"path": "%s", "runtimeArgs": ["--network=none"]}}}' "$runsc" \
        >"$folder/daemon.json"
    fi
    exec "${dockerd[@]}" --exec-opt native.cgroupdriver=cgroupfs
    ;;
  rootless-docker)
    exec "${as_user[@]}" rootlesskit --copy-up=/etc --copy-up=/run --propagation=rslave "${dockerd[@]}"
    ;;
  podman | rootless-podman)
    exec "${as_user[@]}" podman --root "$folder/data" --storage-driver overlay \
      --cgroup-manager cgroupfs --events-backend file system service --time 0 "$socket"
    ;;
  esac
}

start() {
  run_engine </dev/null >&2 &
  engine=$!
  until curl --silent --fail --max-time 5 --unix-socket "$folder/engine.sock" localhost/_ping >&2; do
    kill -0 "$engine" && [ $((SECONDS - asked)) -lt 120 ] || return
    sleep 0.05
  done
}

# The first process of the engine's pid namespace: when it exits, so does every container.
obey() {
  cd "$folder" && isolate || exit
  echo ok
  engine='' status=0
  while read -r order; do
    asked=$SECONDS
    case $order in
    start) start ;;
    stop) kill "$engine" && { wait "$engine" || true; } && engine='' ;;
    crash) status=$CRASHED && break ;;
    esac && echo ok || echo failed
  done
  [ -z "$engine" ] || kill -KILL "$engine"
  # Under cgroups v1 a frozen process can't die.
  find /sys/fs/cgroup -mindepth 3 -name freezer.state -exec sh -c 'echo THAWED >"$0"' {} \;
  exit $status
}

if [ "${3:-}" = inside ]; then obey; else supervise; fi
