# Bash completion for quantscope: the options in its help, or a file.
# shellcheck shell=bash

complete -F _longopt quantscope
