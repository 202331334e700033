#!/bin/sh
# Installs the Debian packages that this host lacks, for any of: host, test, bench.
set -eu

missing=
need() { command -v "$1" >/dev/null || missing="$missing $2"; }

for purpose; do
    case $purpose in
    host)
        need systemd-nspawn systemd-container
        need mmdebstrap mmdebstrap
        [ -e /usr/share/keyrings/debian-archive-trixie-stable.gpg ] || [ -e /usr/share/keyrings/debian-archive-trixie-stable.pgp ] ||
            missing="$missing debian-archive-keyring"
        ;;
    test)
        need ssh openssh-client
        need git git
        ;;
    bench)
        need ansible-playbook ansible-core
        need cap "capistrano ruby-ed25519 ruby-bcrypt-pbkdf"
        ;;
    esac
done

[ -n "$missing" ] || exit 0
echo "Installing$missing" >&2
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
