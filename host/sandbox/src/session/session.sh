# open | run ID SCRIPT | close ID
#
# All names here start with `_sandplug`, since `open` saves every other variable.

_sandplug_root=/dev/shm/sandplug-session.

# Prints what makes a new shell like this one. A script may have shadowed any command.
_sandplug_save() {
  builtin local _sandplug_name _sandplug_flags=$- _sandplug_options
  _sandplug_options=$(builtin shopt -p; builtin set +o)
  builtin set +eux +o posix
  builtin shopt -u nocasematch

  # Left to itself, a new shell would make up a PATH, and could not parse every function.
  builtin echo 'builtin unset PATH; builtin shopt -s extglob'
  while IFS= builtin read -r _sandplug_name; do
    case $_sandplug_name in
      BASH_ENV) builtin declare -p BASH_ENV ;;
      _ | _sandplug* | BASH | BASHOPTS | BASHPID | BASH_* | DIRSTACK | EPOCH*) ;;
      EUID | FUNCNAME | GROUPS | HISTCMD | LINENO | PIPESTATUS | PPID | RANDOM) ;;
      SECONDS | SHELLOPTS | SRANDOM | UID) ;;
      *) builtin declare -p "$_sandplug_name" ;;
    esac
  done <<< "$(builtin compgen -v)"
  # The folder may have been moved.
  [[ $PWD -ef . ]] || builtin cd -P .
  builtin printf 'builtin cd -- %q || _sandplug_lost=%q; OLDPWD=%q\n' "$PWD" "$PWD" "$OLDPWD"
  builtin umask -p
  builtin declare -f
  builtin alias -p
  builtin echo "$_sandplug_options"
  [[ $_sandplug_flags != *e* ]] || builtin echo 'set -e'
}

# Runs the script in a shell that has been restored. The script may replace the trap.
_sandplug_enter='_sandplug_folder=$1 _sandplug_script=$2; set --
{ . "$_sandplug_folder/state"; trap "{ _sandplug_leave; } 2> /dev/null" EXIT; } 2> /dev/null
if [[ ${_sandplug_lost-} ]]; then
  builtin echo "nothing was run: $_sandplug_lost is gone, so the session is now in $PWD" >&2
  builtin exit 1
fi
builtin eval "$_sandplug_script"
{ _sandplug_status=$?; _sandplug_leave; _sandplug_leave() { :; }; } 2> /dev/null
builtin exit "$_sandplug_status"'

_sandplug_leave() {
  _sandplug_save >| "$_sandplug_folder/next"
}

case $1 in
  open)
    command -pv flock > /dev/null || exit
    _sandplug_folder=$(command -p mktemp -d "${_sandplug_root}XXXXXXXXXXXXXXXX") || exit
    set +p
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
    env -i /bin/bash --norc -c "$_sandplug_enter" bash "$folder" "$3" 6>&- 7>&- 8>&-
    status=$?
    [[ -s $folder/next ]] && mv "$folder/next" "$folder/state" 2> /dev/null
    exit "$status"
    ;;
esac
