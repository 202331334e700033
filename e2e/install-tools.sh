#!/bin/sh
# Installs the Debian packages that this host lacks, for any of: host, test, drills, bench.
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
        need pebble pebble
        node -e 'process.exit(parseInt(process.versions.node) < 26 ? 1 : 0)' 2>/dev/null ||
            { echo "The tests run the CDN's script on Node.js 26 or later; put one on PATH" >&2; exit 1; }
        ;;
    drills)
        need mariadbd mariadb-server-core
        need mariadb mariadb-client-core
        need chromium chromium
        need wrk wrk
        need ip iproute2
        need systemctl systemd
        need qemu-system-x86_64 qemu-system-x86
        need genisoimage genisoimage
        need sudo sudo
        need openssl openssl
        need ansible ansible-core
        # Debian has no MySQL, S3 server or EC2 emulator.
        conda=/var/cache/primetime-test
        [ -x $conda/mysql/bin/mysqld ] || micromamba create -q -y -p $conda/mysql -c conda-forge mysql-server=8 mysql-client=8
        [ -x $conda/seaweedfs/bin/weed ] || micromamba create -q -y -p $conda/seaweedfs -c conda-forge seaweedfs
        [ -x $conda/moto/bin/moto_server ] || micromamba create -q -y -p $conda/moto -c conda-forge moto flask flask-cors
        ;;
    bench)
        need wrk wrk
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
