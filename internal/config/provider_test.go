package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestProviderProblems(t *testing.T) {
	const three = "{address: 10.0.0.1, role: balancer}, {address: 10.0.0.2, role: DB}, "
	hosts := func(web string) string { return "provider: {kind: hosts, hosts: [" + three + web + "]}" }
	for section, want := range map[string]string{
		hosts("{address: web.example, private: 10.0.0.3, role: web}"): "",
		hosts(""): "add 1 more with role: web",
		hosts("{address: 203.0.113.9, role: web}"):        "is a public address",
		hosts("{address: 10.0.0.2, role: web}"):           "is listed twice",
		hosts("{address: '-oProxyCommand=x', role: web}"): "is not an address",
		"provider: {kind: hetzner, forward: [a.test:1]}":  "",
		"provider: {kind: aws}\nredis: {size: m6i.large}": "",
		"redis: {size: m6i.large}":                        "is not a local machine size",
		"provider: {kind: hetzer}":                        `did you mean "hetzner"`,
		"state: my-bucket":                                "write it like s3://",
	} {
		file := filepath.Join(t.TempDir(), "primetime.yaml")
		if err := os.WriteFile(file, []byte("name: a\napp: {web: x}\nweb: {nodes: 1}\ndatabase: {nodes: 1}\n"+section), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(file); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", section, want, err)
		}
	}
}

func TestMailAvoidsBlockedPorts(t *testing.T) {
	for kind, want := range map[ProviderKind]int{Hetzner: 587, DigitalOcean: 2525} {
		c := Config{Provider: Provider{Kind: kind}, Mail: Mail{Provider: SMTP, Host: "mail.example"}}
		if relay, reachable := c.Relay(nil); relay.Port != want || !reachable {
			t.Errorf("on %s: got %v, %t", kind, relay, reachable)
		}
	}
}
