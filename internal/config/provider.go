package config

import (
	"cmp"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/primetime-cli/primetime/internal/topology"
)

// ProviderKind names a source of machines.
type ProviderKind string

// Local runs the fleet in containers on this machine, and Hosts on machines that someone else made.
const (
	Local        ProviderKind = "local"
	Hetzner      ProviderKind = "hetzner"
	DigitalOcean ProviderKind = "digitalocean"
	AWS          ProviderKind = "aws"
	Hosts        ProviderKind = "hosts"
)

// UnmarshalText accepts the providers that this build has.
func (k *ProviderKind) UnmarshalText(text []byte) error { return oneOf(k, text, k.choices()...) }

func (ProviderKind) choices() []ProviderKind {
	return []ProviderKind{Local, Hetzner, DigitalOcean, AWS, Hosts}
}

// Provider says where the machines come from. A kind ignores the keys of the others.
type Provider struct {
	Kind      ProviderKind `json:"kind" jsonschema:"It cannot change while the fleet exists"`
	Port      int          `json:"port" jsonschema:"Local: the port on 127.0.0.1. By default a free one"`
	Forward   []Forward    `json:"forward" jsonschema:"Local: the outside services that nodes may reach, as HOST:PORT or HOST:PORT=TARGET:PORT"`
	Region    string       `json:"region" jsonschema:"Clouds: where the fleet is, for its whole life. By default fsn1, nyc3 or us-east-1"`
	Builder   string       `json:"builder" jsonschema:"Clouds: the size of the server that bakes the image and runs app.build. No node's disk may be smaller than its disk. By default 2cpu-2gb"`
	Disk      int          `json:"disk" jsonschema:"AWS: each server's disk in GB. By default 40"`
	User      string       `json:"user" jsonschema:"Hosts: root, or a user whose sudo needs no password. By default OpenSSH's"`
	Jump      string       `json:"jump" jsonschema:"Hosts: a jump host, as for ssh -J"`
	SSHConfig string       `json:"ssh_config" jsonschema:"Hosts: an OpenSSH config file in place of ~/.ssh/config"`
	Hosts     []Host       `json:"hosts" jsonschema:"Hosts: the machines"`
}

// Host is a machine that nodes of one role may be put on.
type Host struct {
	Address string `json:"address" jsonschema:"Required. Where SSH reaches it"`
	Role    string `json:"role" jsonschema:"Required: balancer, web, db, redis, memcached, or the name of a shard, a pool or a service"`
	Private string `json:"private" jsonschema:"Its IPv4 address on a private network or a VPN that the hosts share; by default address. Nodes exchange rows unencrypted, so a public one is refused"`
	Public  string `json:"public" jsonschema:"For a balancer, the IPv4 address that visitors reach; by default address"`
	User    string `json:"user" jsonschema:"Overrides provider.user"`
	Port    int    `json:"port" jsonschema:"SSH's port"`
}

// Members lists the hosts' private addresses.
func (p Provider) Members() (addresses []string) {
	for _, host := range p.Hosts {
		addresses = append(addresses, host.Private)
	}
	return addresses
}

func (p *Provider) dropUnused() {
	if p.Kind != Local {
		p.Port, p.Forward = 0, nil
	}
	if p.Kind != Hosts {
		p.Hosts = nil
	}
	region := map[ProviderKind]string{Hetzner: "fsn1", DigitalOcean: "nyc3", AWS: "us-east-1"}[p.Kind]
	if region != "" {
		region = cmp.Or(strings.ToLower(p.Region), region)
	}
	p.Region = region
}

// blocksMail reports whether the provider closes or throttles an outbound port.
func (p Provider) blocksMail(port int) bool {
	return port == 25 && p.Region != "" || port == 587 && p.Kind == DigitalOcean
}

var (
	plainSize = regexp.MustCompile(`^([1-9][0-9]?)cpu-([1-9][0-9]{0,2})gb$`)
	sizeName  = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)
	userName  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	jumpHosts = regexp.MustCompile(`^[A-Za-z0-9_\[][A-Za-z0-9_.@:,\[\]-]*$`)
)

// PlainSize reads the sizes that every provider takes, such as 2cpu-4gb.
func PlainSize(name string) (size topology.Size, plain bool) {
	parts := plainSize.FindStringSubmatch(name)
	if parts == nil {
		return size, false
	}
	size.CPUs, _ = strconv.Atoi(parts[1])
	gigabytes, _ := strconv.Atoi(parts[2])
	size.MemoryMB = gigabytes << 10
	return size, true
}

func (c *checker) size(section string, size *string) { c.sizeAt(section+".size", size) }

func (c *checker) sizeAt(key string, size *string) {
	switch *size = strings.ToLower(*size); {
	case *size == "" || plainSize.MatchString(*size):
	case c.project.Provider.Kind == Local:
		c.fail(key, "%q is not a local machine size; write it like 2cpu-4gb", *size)
	case !sizeName.MatchString(*size):
		c.fail(key, "%q is not a machine size; write it like 2cpu-4gb, or use the provider's own name", *size)
	}
}

func (c *checker) provider() {
	p := &c.project.Provider
	c.between("provider.port", p.Port, 0, 65535)
	if p.Disk != 0 {
		c.between("provider.disk", p.Disk, 10, 16384)
	}
	if p.Region != "" {
		if c.sizeAt("provider.builder", &p.Builder); !regionName.MatchString(p.Region) {
			c.fail("provider.region", "%q is not a region; write it like fsn1, nyc3 or us-east-1", p.Region)
		}
	}
	if p.Kind == Hosts {
		c.hosts()
	}
}

func (c *checker) hosts() {
	p := &c.project.Provider
	if p.User != "" && !userName.MatchString(p.User) {
		c.fail("provider.user", "%q is not a user name", p.User)
	}
	if p.Jump != "" && !jumpHosts.MatchString(p.Jump) {
		c.fail("provider.jump", "%q is not a jump host; write it like admin@gate.example.com:22", p.Jump)
	}
	if _, err := os.Stat(c.project.Path(p.SSHConfig)); err != nil {
		c.fail("provider.ssh_config", "%v; give an OpenSSH config file, relative to this config", err)
	}
	var roles []string
	pools, listed := c.project.Pools(), map[string]int{}
	for group := range pools {
		roles = append(roles, group.Label())
	}
	slices.Sort(roles)
	for i := range p.Hosts {
		c.host(indexed("provider.hosts", i), &p.Hosts[i], p.Hosts[:i], roles)
		listed[p.Hosts[i].Role]++
	}
	var short []string
	for group, pool := range pools {
		if have := listed[group.Label()]; have < pool.Nodes {
			short = append(short, strconv.Itoa(pool.Nodes-have)+" more with role: "+group.Label())
		}
	}
	if slices.Sort(short); len(short) > 0 {
		c.fail("provider.hosts", "each node needs a host of its own; add %s, or ask for fewer nodes", strings.Join(short, ", "))
	}
}

func (c *checker) host(key string, host *Host, earlier []Host, roles []string) {
	if c.failed[key] {
		return
	}
	host.Address, host.Role = strings.ToLower(host.Address), strings.ToLower(host.Role)
	if _, err := netip.ParseAddr(host.Address); err != nil && !hostname.MatchString(host.Address) {
		c.fail(key+".address", "%q is not an address; give the name or IP address that SSH reaches, and put the rest in user and port", host.Address)
		return
	}
	host.Private = cmp.Or(host.Private, host.Address)
	switch private, err := netip.ParseAddr(host.Private); {
	case err != nil || !private.Is4():
		c.fail(key+".private", "needs the IPv4 address at which the other hosts reach this one")
	case slices.ContainsFunc(earlier, func(other Host) bool { return other.Private == host.Private }):
		c.fail(key, "%s is listed twice; each host takes one node", host.Private)
	case !private.IsPrivate() && !netip.MustParsePrefix("100.64.0.0/10").Contains(private):
		c.fail(key+".private", "%s is a public address, and nodes exchange rows unencrypted; give the host's address on a private network or a VPN", private)
	}
	if public, err := netip.ParseAddr(cmp.Or(host.Public, host.Address)); err == nil && public.Is4() {
		host.Public = public.String()
	} else if host.Public != "" || host.Role == string(topology.Balancer) {
		c.fail(key+".public", "needs the IPv4 address that visitors reach")
	}
	if !slices.Contains(roles, host.Role) {
		c.fail(key+".role", "%q is not a role of this fleet; choose from: %s", host.Role, strings.Join(roles, ", "))
	}
	if host.User != "" && !userName.MatchString(host.User) {
		c.fail(key+".user", "%q is not a user name", host.User)
	}
	c.between(key+".port", host.Port, 0, 65535)
}
