#!/bin/sh
# Lays out what every way of installing holds: stage.sh PROGRAM FOLDER. bin/primetime writes the completions.
set -eu
umask 022

rm -rf "$2"
mkdir -p "$2/bin" "$2/share/bash-completion/completions" "$2/share/zsh/site-functions" "$2/share/fish/vendor_completions.d" "$2/share/doc/primetime/runbooks"
install -m 755 "$1" "$2/bin/primetime"
bin/primetime completion bash >"$2/share/bash-completion/completions/primetime"
bin/primetime completion zsh >"$2/share/zsh/site-functions/_primetime"
bin/primetime completion fish >"$2/share/fish/vendor_completions.d/primetime.fish"
bin/primetime schema >"$2/share/doc/primetime/primetime.schema.json"
cp -R README.md CHANGELOG.md docs "$2/share/doc/primetime"
cp runbooks/*.md "$2/share/doc/primetime/runbooks"
