# open | run ID SCRIPT | close ID
#
# All names here start with `_sandplug`, since `open` saves every other variable.

_sandplug_root=/dev/shm/sandplug-session.

# Prints what makes a new shell like this one. A script may have shadowed any command.
_sandplug_save() {
  builtin shopt -p
  builtin local _sandplug_name
  while IFS= builtin read -r _sandplug_name; do
    case $_sandplug_name in
      _ | _sandplug* | BASH | BASHOPTS | BASHPID | BASH_* | DIRSTACK | EPOCH*) ;;
      EUID | FUNCNAME | GROUPS | HISTCMD | LINENO | PIPESTATUS | PPID | RANDOM) ;;
      SECONDS | SHELLOPTS | SRANDOM | UID) ;;
      *) builtin declare -p "$_sandplug_name" ;;
    esac
  done <<< "$(builtin compgen -v)"
  builtin printf 'builtin cd -- %q; OLDPWD=%q\n' "${PWD-}" "${OLDPWD-}"
  builtin umask -p
  builtin declare -f
  builtin alias -p
  builtin echo "$_sandplug_options"
}

# Leaves the state for the next command. A script may have replaced the trap that calls it.
_sandplug_leave() {
  _sandplug_options=$(builtin set +o | command -p grep -v ' errexit$')
  [[ $- == *e* ]] && _sandplug_options+=$'\nset -e'
  builtin set +eux
  _sandplug_save >| "$_sandplug_folder/next"
}

case $1 in
  open)
    command -pv flock > /dev/null || exit
    _sandplug_folder=$(command -p mktemp -d "${_sandplug_root}XXXXXXXXXXXXXXXX") || exit
    _sandplug_save > "$_sandplug_folder/state" && printf %s "${_sandplug_folder#"$_sandplug_root"}"
    ;;
  close)
    command -p rm -rf "$_sandplug_root$2"
    ;;
  run)
    PATH=/usr/bin:/bin
    folder=$_sandplug_root$2
    # The script gets each signal too, and decides.
    trap : HUP INT QUIT TERM USR1 USR2

    # Each command waits for the lock of the one before it, and then for the turn itself,
    # in case that one was killed while it waited.
    { exec 5>> "$folder/queue" && flock 5 && exec 6>> "$folder/last"; } 2> /dev/null || exit
    { rm "$folder/last" && exec 7> "$folder/last" 8>> "$folder/turn"; } 2> /dev/null || exit
    flock 7 && exec 5>&- && printf . && flock 6 && flock 8 || exit
    [[ -e $folder/state ]] || exit

    rm -f "$folder/next"
    env -i /bin/bash --norc -c '_sandplug_folder=$1 _sandplug_script=$2; set --
      { . "$_sandplug_folder/state"; trap "{ _sandplug_leave; } 2> /dev/null" EXIT; } 2> /dev/null
      builtin eval "$_sandplug_script"
      { _sandplug_status=$?; _sandplug_leave; _sandplug_leave() { :; }; } 2> /dev/null
      builtin exit "$_sandplug_status"' bash "$folder" "$3" 6>&- 7>&- 8>&-
    status=$?
    [[ -s $folder/next ]] && mv "$folder/next" "$folder/state" 2> /dev/null
    exit "$status"
    ;;
esac
