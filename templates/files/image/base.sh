useradd --create-home --uid 1500 --user-group --shell /bin/bash {{.User}}
mkdir -p {{.AppDir}} {{.ConfigDir}} /etc/systemd/journald.conf.d /etc/ssh/sshd_config.d
ln -s live/release {{.AppDir}}/current

# An upgrade must not restart a daemon in the middle of the event.
systemctl mask apt-daily.timer apt-daily-upgrade.timer unattended-upgrades.service console-getty.service
printf 'APT::Periodic::Enable "0";\nAPT::Periodic::Unattended-Upgrade "0";\n' >/etc/apt/apt.conf.d/99primetime

printf '[Journal]\nStorage=persistent\nSystemMaxUse=500M\n' >/etc/systemd/journald.conf.d/primetime.conf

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

# Every database node starts from this folder, which is what lets a new cluster skip its state transfers.
rm -rf /var/lib/mysql
mariadb-install-db --user=mysql --datadir=/var/lib/mysql --skip-test-db --skip-name-resolve --innodb-log-file-size=16M >/dev/null
mkdir -p "$(dirname {{.EmptyDatabase}})"
cp --archive /var/lib/mysql {{.EmptyDatabase}}
