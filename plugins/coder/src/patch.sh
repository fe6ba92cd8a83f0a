# Records the files at the start, and makes the patch at the end. It uses a repository of its own,
# outside the working tree, so that nothing the model does with git can change the result.
set -euo pipefail
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
record=$HOME/.coder-record

ours() { git --git-dir="$record" --work-tree=. -c core.excludesFile=/dev/null "$@"; }
theirs() { git --git-dir=.git "$@" 2> /dev/null; }

# A folder with a repository of its own would be recorded as a mere pointer.
drop_inner_repositories() { find . -path ./.git -prune -o -name .git -prune -exec rm -rf {} +; }

start() {
  git init --quiet --bare "$record"
  mkdir -p "$record/info"
  # Files are compared byte for byte, whatever their own attributes ask for.
  echo '* -text -eol -filter -ident -working-tree-encoding !diff' > "$record/info/attributes"
  drop_inner_repositories
  ours add --all --force .
  ours write-tree > "$record/base"
}

# Applies one change to the files, or names it if it conflicts with them.
bring_in() {
  theirs diff-tree -r -p --binary --no-renames "$2" "$3" > "$record/change" || return 0
  [ -s "$record/change" ] || return 0
  ours apply --reverse --check "$record/change" 2> /dev/null && return
  if ours apply "$record/change" 2> /dev/null; then
    theirs diff-tree -r -z --name-only --no-renames "$2" "$3" >> "$record/wanted"
  else
    echo "$1"
  fi
}

# The work that the model has left in a stash, or on a branch that is not checked out.
bring_in_the_rest() {
  for branch in $(theirs for-each-ref --no-merged=HEAD --format='%(refname:short)' refs/heads); do
    bring_in "$branch" "$(theirs merge-base HEAD "$branch")" "$branch"
  done
  for stash in $(theirs log --walk-reflogs --format=%gd refs/stash | tac); do
    bring_in "$stash" "$stash^1" "$stash"
    if theirs rev-parse --quiet --verify "$stash^3" > /dev/null; then
      bring_in "$stash" "$(theirs hash-object -t tree /dev/null)" "$stash^3"
    fi
  done
}

# Stdin has the files that the model wrote with its tools, each with a NUL. They count even if git
# ignores them, as do those that it added. Prints what could not be brought in.
finish() {
  cat > "$record/wanted"
  theirs ls-files -z >> "$record/wanted" || :
  bring_in_the_rest
  drop_inner_repositories
  ours add --all .
  ours ls-files -z --others --ignored --exclude-standard | sort -z > "$record/ignored"
  sort -zu "$record/wanted" | comm -z -12 - "$record/ignored" | ours update-index -z --add --stdin
  make_patch "$1"
}

make_patch() {
  ours diff --cached --binary "$(cat "$record/base")" > "$1"
}

# JSON cannot carry a line in another encoding, but it can carry a binary patch.
make_binary_patch() {
  echo '* -diff' >> "$record/info/attributes"
  make_patch "$1"
}

"$@"
