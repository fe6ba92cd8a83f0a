#!/bin/bash
# The files that a search looks at. Paths end with NUL, and start with ROOT.
#
#   list   all|unignored ROOT [DEPTH]       ROOT ends with a slash. More may be listed than DEPTH.
#   search all|unignored ROOT OPTION...     The options are grep's.

export EMPTY_REPOSITORY=/tmp/.sandplug-empty.git

# The highest folder above it that has a `.gitignore`, or else itself.
top_of() (
  cd -P "$1" && top=$PWD
  while [[ $PWD != / ]] && cd ..; do
    [[ -f .gitignore ]] && top=$PWD
  done
  echo "$top"
)

# Outside a repository, an empty one stands in, so that `.gitignore` files count there too.
git_in() {
  if [[ $(git -C "$1" rev-parse --is-inside-work-tree 2>/dev/null) == true ]]; then
    git -C "$1" -c core.fsmonitor=false "${@:2}"
  else
    mkdir -p "$EMPTY_REPOSITORY"/{objects,refs} || return
    [[ -s $EMPTY_REPOSITORY/HEAD ]] || echo 'ref: refs/heads/main' >"$EMPTY_REPOSITORY/HEAD"
    git -C "$1" -c core.bare=false --git-dir="$EMPTY_REPOSITORY" --work-tree="$(top_of "$1")" "${@:2}"
  fi
}

unignored() {
  # A file with a conflict is listed once for each side.
  git_in "$1" ls-files -z --cached --others --exclude-standard | uniq -z |
    xargs -0r bash -c 'visit "$@"' bash "$1"
}

# Git lists a repository inside another as one entry, and a tracked file even if it is gone.
visit() {
  local name
  for name in "${@:2}"; do
    if [[ -L $1$name ]]; then
      [[ $SKIP_LINKS ]] || printf '%s\0' "$1$name"
    elif [[ -d $1$name ]]; then
      [[ $name == ./ ]] || unignored "$1${name%/}/"
    elif [[ -f $1$name ]]; then
      printf '%s\0' "$1$name"
    fi
  done
}
export -f top_of git_in unignored visit

# ROOT, and the options of `find` that limit its depth.
has_rules() {
  [[ $(git -C "$1" rev-parse --is-inside-work-tree 2>/dev/null) == true ]] ||
    [[ -f $(top_of "$1")/.gitignore ]] ||
    [[ $(find "$@" \( -name .git -o -name .gitignore \) -print -quit 2>/dev/null) ]] || return
  if ! command -v git >/dev/null; then
    echo 'the sandbox has no git, so no .gitignore was read' >&2
    return 1
  fi
  # Whoever names a folder that is ignored as a whole wants what is in it.
  git_in "$1" ls-files --cached --others --exclude-standard --directory --no-empty-directory \
    2>/dev/null | grep -q ''
}

list() {
  local depth=(${3:+-maxdepth "$3"}) kind=(! -type d)
  [[ $SKIP_LINKS ]] && kind=(-type f)
  if [[ $1 == unignored ]] && has_rules "$2" "${depth[@]}"; then
    unignored "$2"
  else
    find "$2" -mindepth 1 "${depth[@]}" -name .git -prune -o "${kind[@]}" -printf '%p\0'
  fi
}

# Only a NUL makes a file binary. To one grep, so would any byte that is not UTF-8.
search() {
  if [[ -d $2 ]]; then SKIP_LINKS=1 list "$1" "${2%/}/"; else printf '%s\0' "$2"; fi |
    LC_ALL=C xargs -0r grep --files-with-matches --null --binary-files=without-match \
      --devices=skip --regexp= -- |
    xargs -0r grep --with-filename --null --line-number --text "${@:3}" --
}

"$@"
exit 0
