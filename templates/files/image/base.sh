{{if .InPlace -}}
if [ ! -e {{.EmptyDatabase}} ]; then
rm -f {{.AppDir}}/current
id {{.User}} >/dev/null 2>&1 || {{end -}}
useradd --create-home --uid 1500 --user-group --shell /bin/bash {{.User}}
mkdir -p {{.AppDir}} {{.ConfigDir}} /etc/systemd/journald.conf.d /etc/ssh/sshd_config.d
ln -s live/release {{.AppDir}}/current

{{if not .InPlace -}}
# An upgrade must not restart a daemon in the middle of the event.
systemctl mask apt-daily.timer apt-daily-upgrade.timer unattended-upgrades.service console-getty.service
# Each of these costs every clone some of its boot, and no role uses them.
systemctl mask dev-hugepages.mount sys-fs-fuse-connections.mount
mkdir -p /etc/systemd/system-generators
for generator in debug gpt-auto hibernate-resume rc-local run ssh system-update sysv tpm2; do
    ln -s /dev/null /etc/systemd/system-generators/systemd-$generator-generator
done
{{end -}}
printf 'APT::Periodic::Enable "0";\nAPT::Periodic::Unattended-Upgrade "0";\n' >/etc/apt/apt.conf.d/99primetime

printf '[Journal]\nStorage=persistent\nSystemMaxUse=500M\n' >/etc/systemd/journald.conf.d/primetime.conf

{{if not .InPlace -}}
cat >/etc/ssh/sshd_config.d/00-primetime.conf <<'END'
HostKey /etc/ssh/ssh_host_ed25519_key
PermitRootLogin prohibit-password
PasswordAuthentication no
UsePAM no
MaxSessions 1000
MaxStartups 100
ClientAliveInterval 15
LogLevel ERROR
END

{{end -}}
postfix check

# Every database node starts from this folder. It is taken to a Galera position here, which a new cluster's members
# then share, so that none needs a state transfer.
rm -rf /var/lib/mysql
mariadb-install-db --user=mysql --datadir=/var/lib/mysql --skip-test-db --skip-name-resolve --innodb-log-file-size=16M >/dev/null
unshare --net mariadbd --user=mysql --skip-networking --socket=/tmp/seed.sock --pid-file=/tmp/seed.pid --innodb-log-file-size=16M \
    --wsrep-on=ON --wsrep-new-cluster --wsrep-cluster-address=gcomm:// --wsrep-node-address=127.0.0.1 --binlog-format=ROW \
    --wsrep-provider=/usr/lib/galera/libgalera_smm.so --wsrep-provider-options=gcache.size=1M 2>/tmp/seed.log &
until mariadb --socket=/tmp/seed.sock -e 'CREATE DATABASE IF NOT EXISTS primetime COLLATE utf8mb4_bin' 2>/dev/null; do
    kill -0 $! || { cat /tmp/seed.log; exit 1; }
    sleep 0.2
done
kill $!
wait $!
rm -f /var/lib/mysql/galera.cache /tmp/seed.*
mv /var/lib/mysql/grastate.dat /var/lib/mysql/grastate.seed
mkdir -p "$(dirname {{.EmptyDatabase}})"
{{if .InPlace -}}
rm -rf {{.EmptyDatabase}}.new
cp --archive /var/lib/mysql {{.EmptyDatabase}}.new
mv {{.EmptyDatabase}}.new {{.EmptyDatabase}}
fi
{{else -}}
cp --archive /var/lib/mysql {{.EmptyDatabase}}
{{end -}}
