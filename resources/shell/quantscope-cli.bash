# Bash completion for quantscope-cli, which itself says what may come next.
# shellcheck shell=bash

_quantscope_cli() {
  # shellcheck disable=SC2034  # _init_completion sets them all.
  local cur prev words cword split choice
  _init_completion -s -n : || return
  local asked=("$cur")
  if ((cword > 1)); then asked=("${words[1]}" "$prev" "$cur"); fi
  while IFS= read -r choice; do
    if [[ $choice == FILE ]]; then
      _filedir
    elif [[ $choice == "$cur"* ]]; then
      COMPREPLY+=("$choice")
    fi
  done < <("${1/#\~/$HOME}" --complete "${asked[@]}" 2>/dev/null)
}

complete -F _quantscope_cli quantscope-cli
