# Primetime's own sshd, which listens nowhere: each connection starts it inside the administrator's.
mkdir -p -m 700 {{.Door}}
(
    umask 077
    printf %s {{.HostKey}} >{{.Door}}/host_key
    printf %s {{.AuthorizedKey}} >{{.Door}}/authorized_keys
)
cat >{{.Door}}/sshd_config <<'END'
HostKey {{.Door}}/host_key
AuthorizedKeysFile {{.Door}}/authorized_keys
PermitRootLogin prohibit-password
PasswordAuthentication no
KbdInteractiveAuthentication no
UsePAM yes
PAMServiceName primetime
MaxSessions 1000
ClientAliveInterval 15
LogLevel ERROR
Subsystem sftp internal-sftp
END
# Root may be locked, which sshd honours unless PAM decides. The key has been checked by then.
printf '%s required pam_permit.so\n' account session >/etc/pam.d/primetime
printf 'auth required pam_permit.so\n' >>/etc/pam.d/primetime
