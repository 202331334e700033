package roles

import (
	"fmt"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/templates"
)

const inboxHost = "inbox.primetime.internal"

// CatchesMail reports whether mail goes to the fleet's own inbox, in standby or for want of a relay that it can reach.
func (f Fleet) CatchesMail() bool {
	_, reachable := f.Config.Relay(f.Secrets)
	return !reachable || f.Standby
}

// mailRelay returns a relay and the authority that vouches for it, if that is not one of Debian's.
func (f Fleet) mailRelay(caught bool) (relay config.Relay, authority []byte) {
	if !caught {
		relay, _ = f.Config.Relay(f.Secrets)
		return relay, f.MailCA
	}
	authority, _ = f.Seed.Certificate(inboxHost)
	return config.Relay{Host: inboxHost, Port: nodeapi.InboxPort, User: "fleet", Password: f.Seed.Password("inbox")}, authority
}

func (n Node) postfix() nodeapi.Service {
	relay, authority := n.mailRelay(n.CatchesMail())
	main := templates.PostfixMain{
		Hostname: n.Name, Sender: n.Config.Sender(), ReportsTo: n.Config.ReportsTo(), RelayHost: relay.Host, RelayPort: relay.Port,
		CAFile: "/etc/ssl/certs/ca-certificates.crt", LoginFile: "/etc/postfix/relay-login",
	}
	files := []nodeapi.File{{
		Path: main.LoginFile, Mode: privateMode, Content: fmt.Appendf(nil, "[%s]:%d %s:%s\n", relay.Host, relay.Port, relay.User, relay.Password),
	}}
	if len(authority) > 0 {
		main.CAFile = "/etc/postfix/relay-ca.pem"
		files = append(files, nodeapi.File{Path: main.CAFile, Mode: publicMode, Content: authority})
	}
	// The master is started directly: Debian's wrapper spends seconds on checks that the image has passed.
	return daemon(nodeapi.MailUnit, templates.Unit{Description: "Postfix", Settings: []string{
		"Type=forking",
		"PIDFile=/var/spool/postfix/pid/master.pid",
		"ExecStartPre=/usr/sbin/postsuper", // tidies the queue after a power cut
		"ExecStart=/usr/lib/postfix/sbin/master -w",
		"ExecReload=/bin/sh -c 'kill -HUP $MAINPID'",
	}}, nodeapi.Reload, append(files, public("/etc/postfix/main.cf", main), public("/etc/postfix/master.cf", templates.PostfixMaster{}))...)
}

func catchesMail(node topology.Node) bool { return node.Role == topology.Balancer && node.Index == 1 }

func (n Node) inbox() []nodeapi.Service {
	if !catchesMail(n.Node) {
		return nil
	}
	certificate, key := n.Seed.Certificate(inboxHost)
	return []nodeapi.Service{daemon("primetime-inbox.service",
		templates.Unit{Description: "Mail catcher", Settings: []string{"ExecStart=" + nodeapi.Program + " inbox"}}, nodeapi.Restart,
		private(nodeapi.InboxFile, nodeapi.InboxConfig{
			Listen: fmt.Sprintf("%s:%d", n.Address, nodeapi.InboxPort), Password: n.Seed.Password("inbox"),
			Certificate: string(certificate), Key: string(key),
		}))}
}
