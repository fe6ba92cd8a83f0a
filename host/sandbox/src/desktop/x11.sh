# A desktop on display 0. The first argument says what to do.
# 69: the desktop is not running. 127: the template lacks the program that stderr names.
export DISPLAY=:0 LC_ALL=C.UTF-8
state=/tmp/.sandplug-desktop
verb=$1
shift

need() {
  for program; do
    command -v "$program" >/dev/null || { printf %s "$program" >&2; exit 127; }
  done
}
runs() { xdotool getdisplaygeometry >/dev/null 2>&1; }
serves() { cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | grep -q ":$(printf %04X "$1") 0*:0000 0A"; }
is_gone() { ! "$@"; }
await() {
  for _ in $(seq 600); do
    "$@" && return
    sleep 0.05
  done
  tail -n 3 "$state"/*.log >&2
  exit 1
}
daemon() {
  name=$1
  shift
  mkdir -p -m 700 "$state"
  setsid "$@" </dev/null >"$state/$name.log" 2>&1 &
  echo $! >"$state/$name.pid"
}
end() {
  for name; do
    [ -f "$state/$name.pid" ] && kill -- "-$(cat "$state/$name.pid")" 2>/dev/null
    rm -f "$state/$name.pid"
  done
}
end_stream() {
  end web vnc
  await is_gone serves 6080
  await is_gone serves 5900
  rm -f "$state/password"
}

need xdotool
case $verb in
  start)
    runs && exit
    need Xvfb
    # Left by one whose sandbox was stopped or copied.
    rm -f /tmp/.X0-lock "$state"/*.pid
    daemon screen Xvfb :0 -screen 0 "$1x$2x24" -dpi 96 -nolisten tcp -noreset
    await runs
    if command -v startxfce4 >/dev/null; then
      daemon session startxfce4
      await pgrep -x xfwm4 >/dev/null
    fi
    exit ;;
  stop)
    end_stream
    end session screen
    await is_gone runs
    exit ;;
  stop-stream)
    end_stream
    exit ;;
esac

runs || exit 69
case $verb in
  xdotool) exec xdotool "$@" ;;
  screenshot)
    need scrot
    file=$(mktemp --suffix=.png)
    trap 'rm -f "$file"' EXIT
    scrot --overwrite --pointer "$file" && cat "$file" ;;
  windows)
    focus=$(xdotool getwindowfocus 2>/dev/null)
    for id in $(xdotool search --onlyvisible --name . 2>/dev/null); do
      # It may have closed meanwhile.
      title=$(xdotool getwindowname "$id") && place=$(xdotool getwindowgeometry --shell "$id") &&
        printf '%s\nFOCUS=%s\0%s\0' "$place" "$focus" "$title"
    done 2>/dev/null
    exit 0 ;;
  start-stream)
    if ! serves 6080; then
      # E2B's template brings its own noVNC, and Debian has it in two packages.
      if [ -x /opt/noVNC/utils/novnc_proxy ]; then
        set -- /opt/noVNC/utils/novnc_proxy --vnc localhost:5900 --listen 6080 --web /opt/noVNC
      elif [ -d /usr/share/novnc ]; then
        set -- websockify --web /usr/share/novnc 6080 127.0.0.1:5900
      else
        set -- websockify 6080 127.0.0.1:5900
      fi
      need x11vnc "$1"
      end_stream
      mkdir -p -m 700 "$state"
      head -c 96 /dev/urandom | base64 -w 0 | tr -dc A-Za-z0-9 | head -c 8 >"$state/password"
      daemon vnc x11vnc -display :0 -forever -shared -localhost -rfbport 5900 -passwdfile "$state/password"
      daemon web "$@"
      await serves 5900
      await serves 6080
    fi
    cat "$state/password" ;;
esac
