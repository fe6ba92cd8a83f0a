# Gives files the content of their drafts. The arguments are a draft, a path and a mode or nothing,
# for each file. For each it prints why that failed, or nothing, and then a NUL.

refuse() {
  echo "$1" >&2
  return 1
}

by_renaming() {
  beside=${file%/*}/${draft##*/}
  [ "$beside" -ef "$draft" ] || mv -fT "$draft" "$beside" || { rm -f "$beside"; return 1; }
  mv -fT "$beside" "$file" || { rm -f "$beside"; return 1; }
  # This is what tells a watcher that the content has changed.
  touch -cm "$file" 2> /dev/null || :
}

# The file grows first, so that a full disk leaves its old content.
in_place() {
  old=$(stat -c %s "$file") && new=$(stat -c %s "$draft") || return
  tail -c "+$((old + 1))" "$draft" >> "$file" || { truncate -s "$old" "$file"; return 1; }
  dd if="$draft" of="$file" bs=1M conv=notrunc status=none && truncate -s "$new" "$file" || return
  cp --attributes-only --preserve=xattr "$draft" "$file" 2> /dev/null || :
}

can_take_its_place() {
  [ "$(stat -c %h "$file")" = 1 ] && [ -w "${file%/*}/" ] &&
    chown --reference="$file" "$draft" 2> /dev/null && chmod --reference="$file" "$draft"
}

commit() {
  draft=$1
  # The dot keeps a name's own line breaks.
  if ! file=$(realpath -m "$2" 2> /dev/null && echo .); then
    # There are no GNU tools, as on a Mac.
    cat "$draft" > "$2"
    return
  fi
  file=${file%??}
  if [ -d "$file" ]; then refuse 'Is a directory'
  elif [ -L "$file" ]; then refuse 'Too many levels of symbolic links'
  elif [ ! -e "$file" ]; then by_renaming
  elif [ ! -w "$file" ]; then refuse 'Permission denied'
  elif [ ! -f "$file" ]; then cat "$draft" > "$file"
  elif can_take_its_place; then by_renaming
  else in_place
  fi
}

while [ $# -gt 0 ]; do
  { commit "$1" "$2" && { [ -z "$3" ] || chmod "$3" "$2"; } || echo; } 2>&1
  [ ! -e "$1" ] || rm -f "$1"
  printf '\0'
  shift 3
done
