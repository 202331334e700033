package roles

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
)

func (n Node) environment() map[string]string {
	accounts, env := n.Accounts(), map[string]string{}
	for group, pool := range n.Config.Pools() {
		var hosts []string
		for _, node := range (topology.Counts{group: pool.Nodes}).Nodes(n.Config.Name) {
			hosts = append(hosts, node.Name)
		}
		switch name := config.URLVariable(group); group.Role {
		case topology.DB:
			env[name] = fmt.Sprintf("mysql://%s:%s@%s/%s", nodeapi.AppAccount, accounts.AppPassword, listenAddress(group), accounts.Database)
		case topology.Replica:
			env[name] = fmt.Sprintf("mysql://%s:%s@%s/%s", nodeapi.ReaderAccount, accounts.ReaderPassword, listenAddress(group), accounts.Database)
			if group.Service == n.Config.Database.Replicas[0].Name {
				env["DATABASE_REPLICA_URL"] = env[name]
			}
		case topology.Redis:
			env[name] = fmt.Sprintf("redis://default:%s@%s:%d/0", n.Seed.Password(nodeapi.RedisAccount), hosts[0], nodeapi.RedisPort)
		case topology.Memcached:
			port := fmt.Sprint(":", nodeapi.MemcachedPort)
			env[name] = strings.Join(hosts, port+",") + port
		}
	}
	maps.Copy(env, config.DatabaseVariables(cmp.Or(env["DATABASE_URL"], n.AppSecrets["DATABASE_URL"])))
	env["DB_POOL"] = fmt.Sprint(n.Budget().Pool)
	if bucket := n.Config.Uploads.Bucket; bucket != "" {
		env["S3_BUCKET"], env["AWS_REGION"], env["AWS_ENDPOINT_URL"] = bucket, n.Config.S3.Region, n.Config.S3Endpoint()
	}
	maps.Copy(env, n.Config.App.Env)
	maps.Copy(env, n.AppSecrets)
	return env
}
