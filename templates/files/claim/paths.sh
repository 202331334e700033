set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive LC_ALL=C
dir={{.Dir}}
# All that a node writes, apart from units and packages. It is put back as it was found.
paths="etc/haproxy etc/nginx etc/varnish etc/postfix etc/mysql etc/primetime etc/hosts etc/hostname etc/mailname
    etc/apt/apt.conf.d/99primetime etc/systemd/journald.conf.d/primetime.conf etc/cloud/cloud.cfg.d/99-primetime.cfg
    etc/cloud/templates/hosts.debian.tmpl
    var/lib/mysql var/lib/redis var/lib/primetime var/lib/primetime-staged var/lib/primetime-rehearsal var/spool/postfix
    var/backups/primetime var/tmp/primetime-setup srv/app home/app opt/primetime usr/local/bin/primetime-node usr/sbin/policy-rc.d"
packages() { dpkg-query --show --showformat='${db:Status-Status} ${binary:Package}\n' | sed -n "/^not-installed/!s/^${1:-[^ ]*} //p" | sort; }
refuse() { echo "$*" >&2; exit 1; }
cd /
exec 9>/run/primetime-claim.lock
flock 9
rm -rf $dir.new
