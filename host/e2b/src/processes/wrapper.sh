#!/bin/bash
# What envd runs in place of a command.
#
# envd signals one pid, knows two signals, and reports an end only when the last
# child has let go of the pipes. So this script leads a session, runs the command
# in it, and reports the command's end itself.
#
#   run TOKEN INPUT SECONDS UNPACK PROGRAM [ARGUMENT...]
#   signal NUMBER PID SPARED
#   inspect PID...
#   give_terminal PID
#
# It needs bash 4.4, coreutils 8.30, setsid and /proc. Comments are cut before it is sent.

# Sets `stat` to a live process's state, parent, group, session and terminal.
look() {
  local line=
  read -rd '' line <"/proc/$1/stat"
  # shellcheck disable=SC2206
  stat=(${line##*) })
  [[ $line && ${stat[0]} != [ZX] ]]
}

# Prints each pid that still runs, with its terminal's number or 0.
inspect() {
  for pid; do
    if look "$pid"; then echo "$pid ${stat[4]}"; fi
  done
} 2>/dev/null

# Signals PID, its session and all their descendants, except SPARED.
signal() {
  local sent=([BASHPID]=1 [$3]=1) fresh=1 children session pid
  # A killed process forks no more, so each round catches up with those that did.
  while [[ $fresh ]]; do
    fresh='' children=() session=()
    for pid in /proc/[1-9]*; do
      look "${pid#/proc/}" || continue
      children[stat[1]]+=" ${pid#/proc/}"
      ((stat[3] == $2)) && session+=("${pid#/proc/}")
    done
    descend "$1" "$2" "${session[@]}"
    (($1 == 9)) || fresh=
  done
} 2>/dev/null

# Parents go first, or one could see its child die, and exit with 0.
descend() {
  local pid below
  for pid in "${@:2}"; do
    [[ ${sent[pid]} ]] || { kill -n "$1" "$pid"; sent[pid]=1 fresh=1; }
    below=${children[pid]} children[pid]=
    # shellcheck disable=SC2086
    descend "$1" $below
  done
}

# Writes a notice, which the client takes out of the output. The command may have
# left a full pipe non-blocking.
notify() {
  for _ in {1..100}; do
    printf '\370%s%s;' "$1" "$2" && break
    /bin/sleep 0.1
  done
} 2>/dev/null

# As root, makes a process's terminal its user's, as `login` does.
give_terminal() {
  look "$1" && ((stat[4])) || return
  local terminal=/dev/pts/$((stat[4] & 255 | stat[4] >> 20 << 8))
  chown --reference="/proc/$1" "$terminal" && chmod 620 "$terminal"
}

# Copies stdin to stdout, out of the reach of `signal`. The first `setsid` leaves our
# session, which makes the second fork, and so leave our descendants.
relay() {
  exec /usr/bin/setsid /usr/bin/setsid /bin/cat 2>/dev/null
}

# envd makes the pipes and the terminal as root, so no other user can open /dev/stdout.
own_streams() {
  if [[ -t 1 ]]; then
    # The client has `give_terminal` run.
    for _ in {1..250}; do [[ -w /dev/stdout ]] && break || /bin/sleep 0.02; done
    return
  fi
  [[ $1 == open ]] && exec < <(relay) && wait $!
  exec > >(relay) && wait $!
  exec 2> >(relay >&2) && wait $!
}

# Takes the PATH of a login shell, as E2B's own SDKs do, unless the sandbox has set one.
use_login_path() {
  [[ ${PATH%:/sbin:/bin} == /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin ]] || return
  local login folder
  read -rt 5 login < <(exec /bin/bash -lc 'echo "$PATH" >&9' 9>&1 >/dev/null 3<&- 4>&-) || return
  for folder in ${PATH//:/ }; do
    [[ :$login: == *:$folder:* ]] || login+=:$folder
  done
  PATH=${login#:}
}

# Becomes the command, in a subshell. Its stdin and stderr were put aside as 3 and 4,
# and bash has put a file of its own at 255.
launch() {
  trap - HUP INT QUIT USR1 USR2 TERM TSTP TTIN TTOU
  read -ru6 _
  exec 6>&-
  # The sandbox's variables beat the template's, so they are set again.
  [[ -r /etc/profile.d/zz-sandplug.sh ]] && eval ". /etc/profile.d/zz-sandplug.sh; $(export -p)"
  export LANG=${LANG-C.UTF-8}
  [[ -t 1 && ${TERM@a} != *x* ]] && export TERM=xterm-256color
  use_login_path
  notify "$1" ready
  # `env` would take such a program's name for a variable or an option.
  [[ $5 == *=* || $5 == - ]] && set -- "${@:1:4}" /usr/bin/nice -n0 -- "${@:5}"
  exec /usr/bin/env -S "$4" "${@:5}" <&3 2>&4 3<&- 4>&- 255<&-
}

# Kills the command after some seconds, and succeeds. Fails if its stdin ends first.
enforce() {
  exec >/dev/null 4>&-
  read -rt "$1"
  (($? > 128)) && signal 9 $$ $$
}

# INPUT is closed, open, terminal or raw. SECONDS is empty for no timeout. UNPACK
# has `env` move the command's variables to their own names, so that they neither
# affect this script nor show in an argument. No other variable is set before the
# launch, since it could replace one of the sandbox's.
run() {
  # What is meant for the command, by its terminal or by `kill 0`, must not end this.
  trap '' HUP INT QUIT USR1 USR2 TERM TSTP TTIN TTOU
  case $2 in
    closed) exec </dev/null ;;
    raw) /bin/stty raw -echo -iexten || exit 126 ;;
  esac
  [[ -w /dev/stdout ]] || own_streams "$2"
  exec 3<&0 4>&2 </dev/null 2>/dev/null

  # Only the table of jobs tells `exit 137` from signal 9. bash keeps an ended job
  # there while it runs a pipeline's last part, whose pipe also serves to read it.
  shopt -s lastpipe
  : | {
    # The command gets a group of its own, but on a terminal stays in the foreground's.
    [[ -t 1 ]] || set -m
    exec 6<>/proc/self/fd/0
    launch "$@" &
    command=$! timer=
    set +m
    # Only now may it start: with job control on, `wait` would take a stop for its end.
    echo >&6
    exec 3<&- 6>&-
    if [[ $3 ]]; then
      exec 5> >(enforce "$3")
      timer=$!
    fi
    wait "$command"
    status=$?
    LC_ALL=C
    jobs >/proc/self/fd/0
    read -rd '' jobs
  }
  if ((status <= 128)) || [[ $jobs == *" Exit $status "* ]]; then
    ending=exit$status
  elif exec 5>&- && ((status == 137)) && [[ $timer ]] && wait "$timer"; then
    ending=timeout
  else
    ending=signal$((status - 128))
  fi
  # Each notice follows all that the command wrote to that stream.
  notify "$1" "$ending"
  [[ $2 == terminal || $2 == raw ]] || notify "$1" "$ending" >&4

  # For a client that missed the notices, end as the command did. SIGALRM stands
  # for the timeout, and so SIGPROF must stand for SIGALRM.
  case $ending in
    exit*) exit "$status" ;;
    timeout) number=14 ;;
    signal14) number=27 ;;
    *) number=$((status - 128)) ;;
  esac
  ulimit -c 0
  trap - HUP INT QUIT USR1 USR2 TERM
  # A bash that has started ignores SIGQUIT, so another program has to take the signal.
  exec /bin/sh -c "kill -$number \$\$; exit $status"
}

"$@"
