#!/bin/sh
# Makes the archive, and for Linux the Debian package, of one build: pack.sh PROGRAM OS ARCH.
set -eu
umask 022

version=$(bin/primetime version | cut -d' ' -f2)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
"$(dirname "$0")/stage.sh" "$1" "$root/usr"
tar -czf "dist/primetime_${version}_$2_$3.tar.gz" --owner=0 --group=0 --sort=name -C "$root/usr" bin share
[ "$2" = linux ] || exit 0

mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
mkdir "$root/DEBIAN"
cat >"$root/DEBIAN/control" <<EOF
Package: primetime
Version: $version
Architecture: $3
Maintainer: The Primetime project
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: ca-certificates
Recommends: systemd-container, mmdebstrap, debian-archive-keyring, sudo, openssh-client, git
Section: admin
Priority: optional
Description: take a web app through a known traffic spike
 It builds, rehearses, runs and tears down a fleet for one event.
EOF
chmod 755 "$root"
dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/primetime_${version}_$3.deb" >/dev/null
