package roles

import (
	"fmt"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/templates"
)

func (n Node) redis() nodeapi.Service {
	const path = nodeapi.ConfigDir + "/redis.conf"
	settings := public(path, templates.Redis{
		Address: n.Address, Port: nodeapi.RedisPort, Password: n.Seed.Password(nodeapi.RedisAccount), Dir: nodeapi.RedisDir,
		MemoryMB: n.MemoryMB / 2, // rewriting its log can double what it uses
	})
	settings.Mode = privateMode
	return daemon(nodeapi.RedisUnit, templates.Unit{Description: "Redis", Settings: []string{
		"Type=notify", "User=redis", "SyslogIdentifier=redis", "TimeoutSec=15min",
		"StandardInput=file:" + path, "ExecStart=/usr/bin/redis-server -", // so that only root need read the password
	}}, nodeapi.Ignore, settings)
}

func (n Node) memcached() nodeapi.Service {
	return daemon(nodeapi.MemcachedUnit, templates.Unit{Description: "memcached", Settings: []string{
		"User=memcache",
		fmt.Sprintf("ExecStart=/usr/bin/memcached --listen=%s --port=%d --memory-limit=%d --threads=%d --conn-limit=%d",
			n.Address, nodeapi.MemcachedPort, n.MemoryMB*3/4, n.CPUs, n.connections()),
	}}, nodeapi.Ignore)
}
