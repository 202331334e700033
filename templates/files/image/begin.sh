# The vendor's own first boot may be upgrading packages.
cloud-init status --wait >/dev/null
systemctl stop apt-daily.timer apt-daily-upgrade.timer
flock /var/lib/apt/daily_lock true
