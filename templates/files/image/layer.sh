set -eu
export DEBIAN_FRONTEND=noninteractive LANG=C.UTF-8
umask 022

{{if .InPlace -}}
exec 8>/run/primetime-install.lock
flock 8
dpkg --configure -a
{{end -}}
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
apt-get update -q --error-on=any
{{- if .Packages}}

# Debian enables what it installs; here a node's role decides what runs.
enabled() { find /etc/systemd/system -path '*.wants/*' -type l | sort; }
enabled >/run/enabled-before
set -- {{.Packages}}
# Packaged apps would try to create a database of their own, here and now.
if apt-get install --simulate --no-install-recommends "$@" 2>/dev/null | grep -q '^Inst dbconfig-common '; then
    set -- "$@" dbconfig-no-thanks
fi
apt-get install -q -y --no-install-recommends "$@"
enabled | comm -13 /run/enabled-before - | xargs -r rm
{{- end}}

{{.Steps}}

{{if .InPlace -}}
rm /usr/sbin/policy-rc.d
{{else -}}
# Nothing that must differ between clones may stay.
apt-get clean
rm -rf /var/lib/apt/lists/* /usr/sbin/policy-rc.d /etc/ssh/ssh_host_* /var/lib/systemd/random-seed /var/lib/dbus/machine-id \
    /etc/ssl/private/ssl-cert-snakeoil.key /etc/ssl/certs/ssl-cert-snakeoil.pem /etc/varnish/secret
: >/etc/machine-id

# Done now, so that no clone spends its boot on it.
ldconfig
journalctl --update-catalog
/usr/lib/systemd/systemd-update-done
{{end -}}
