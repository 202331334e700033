package config

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/topology"
)

// Database is the main Galera cluster and what goes with it, or a server of the user's own.
type Database struct {
	Nodes    int           `json:"nodes" jsonschema:"An odd number up to 9. It can change live"`
	Size     string        `json:"size" jsonschema:"Such as 4cpu-8gb. By default 1cpu-1gb, and on a cloud 2cpu-4gb"`
	External bool          `json:"external" jsonschema:"Have no database nodes, and take DATABASE_URL from the secrets file"`
	Replicas []ReplicaPool `json:"replicas" jsonschema:"Pools of read replicas. Up to 32 pools and shards together"`
	Shards   []Shard       `json:"shards" jsonschema:"Further clusters"`
}

// ReplicaPool is a set of read-only copies of the main database.
type ReplicaPool struct {
	Name   string   `json:"name" jsonschema:"Required. The pool is at DATABASE_REPLICA_NAME_URL"`
	Nodes  int      `json:"nodes" jsonschema:"Up to 100"`
	Size   string   `json:"size" jsonschema:"By default database.size"`
	MaxLag Duration `json:"max_lag" jsonschema:"How far behind a replica may be and still take reads. By default 10s"`
	SQL    []string `json:"sql" jsonschema:"Statements to run on these copies alone, such as an index"`
}

// Shard is a further cluster.
type Shard struct {
	Name  string `json:"name" jsonschema:"Required. The shard is at DATABASE_SHARD_NAME_URL"`
	Nodes int    `json:"nodes" jsonschema:"By default database.nodes"`
	Size  string `json:"size" jsonschema:"By default database.size"`
}

// Backups are taken by the fleet itself while it runs.
type Backups struct {
	Every Duration `json:"every" jsonschema:"The interval"`
	To    string   `json:"to" jsonschema:"A folder on the database nodes, or s3://BUCKET/PREFIX"`
	Keep  int      `json:"keep" jsonschema:"How many to keep of each cluster. 0 takes none"`
}

// S3 is the store that holds the buckets for backups and uploads.
type S3 struct {
	Endpoint string `json:"endpoint" jsonschema:"Its URL. Leave it out for AWS"`
	Region   string `json:"region" jsonschema:"Its region"`
}

// Uploads names the bucket that the app keeps its files in.
type Uploads struct {
	Bucket string `json:"bucket" jsonschema:"Its name. It is created unless it exists"`
}

// The secrets that open the S3 store, under the names that every SDK reads.
const (
	accessKeySecret = "AWS_ACCESS_KEY_ID"
	secretKeySecret = "AWS_SECRET_ACCESS_KEY"
)

// Clusters lists the Galera clusters, the main one first.
func (c *Config) Clusters() []topology.Group {
	if c.Database.External {
		return nil
	}
	clusters := []topology.Group{{Role: topology.DB}}
	for _, shard := range c.Database.Shards {
		clusters = append(clusters, topology.Group{Role: topology.DB, Service: shard.Name})
	}
	return clusters
}

// S3Endpoint is the store's URL.
func (c *Config) S3Endpoint() string {
	return strings.TrimSuffix(cmp.Or(c.S3.Endpoint, "https://s3."+c.S3.Region+".amazonaws.com"), "/")
}

// Bucket returns the place that BUCKET or BUCKET/PREFIX stands for.
func (c *Config) Bucket(place string, secrets map[string]string) bucket.Settings {
	name, prefix, _ := strings.Cut(strings.Trim(place, "/"), "/")
	if prefix != "" {
		prefix += "/"
	}
	return bucket.Settings{Endpoint: c.S3Endpoint(), Region: c.S3.Region, Name: name, Prefix: prefix, AccessKey: secrets[accessKeySecret], SecretKey: secrets[secretKeySecret]}
}

// BackupBucket returns nil if backups go to a folder.
func (c *Config) BackupBucket(secrets map[string]string) *bucket.Settings {
	place, inBucket := strings.CutPrefix(c.Backups.To, "s3://")
	if !inBucket {
		return nil
	}
	return new(c.Bucket(place, secrets))
}

// Detours maps each endpoint that nodes dial to where it leads, so that the CLI can reach the same one.
func (c *Config) Detours() map[string]string {
	detours := map[string]string{}
	for _, forward := range c.Provider.Forward {
		detours[net.JoinHostPort(forward.Host, strconv.Itoa(forward.Port))] = forward.Target
	}
	return detours
}

// endpointOf is a URL's host and port.
func endpointOf(address *url.URL) string {
	ports := map[string]string{"http": "80", "https": "443", "postgres": "5432", "postgresql": "5432", "postgis": "5432"}
	return net.JoinHostPort(strings.ToLower(address.Hostname()), cmp.Or(address.Port(), ports[address.Scheme], "3306"))
}

// DatabaseVariables spells out the parts of a database URL. It is nil for what is no such URL.
func DatabaseVariables(databaseURL string) map[string]string {
	address, err := url.Parse(databaseURL)
	if err != nil || address.Hostname() == "" {
		return nil
	}
	host, port, _ := net.SplitHostPort(endpointOf(address))
	password, _ := address.User.Password()
	return map[string]string{"DB_HOST": host, "DB_PORT": port, "DB_NAME": strings.TrimPrefix(address.Path, "/"), "DB_USER": address.User.Username(), "DB_PASSWORD": password}
}

// provided lists the variables that Primetime sets, which the user's files may not.
func (c *Config) provided() []string {
	names := []string{"PORT", "QUEUE", "RELEASE"}
	if !c.Database.External {
		names = append(names, "DATABASE_URL", "DB_HOST", "DB_PORT", "DB_NAME", "DB_USER", "DB_PASSWORD")
	}
	if len(c.Database.Replicas) > 0 {
		names = append(names, "DATABASE_REPLICA_URL")
	}
	for group := range c.Pools() {
		if name := URLVariable(group); name != "" {
			names = append(names, name)
		}
	}
	if c.Uploads.Bucket != "" {
		names = append(names, "S3_BUCKET", "AWS_REGION", "AWS_ENDPOINT_URL")
	}
	return names
}

// URLVariable names the variable in which the app finds a group of nodes. It is empty for those that it does not call.
func URLVariable(group topology.Group) string {
	switch name := strings.ToUpper(group.Service); {
	case group.Role == topology.Replica:
		return "DATABASE_REPLICA_" + name + "_URL"
	case group.Role == topology.DB && name != "":
		return "DATABASE_SHARD_" + name + "_URL"
	}
	return map[topology.Role]string{topology.DB: "DATABASE_URL", topology.Redis: "REDIS_URL", topology.Memcached: "MEMCACHE_SERVERS"}[group.Role]
}

func (c *checker) cluster(section string, nodes int, size *string) {
	c.between(section+".nodes", nodes, 1, MaxDatabaseNodes)
	if nodes%2 == 0 {
		c.fail(section+".nodes", "%d nodes cannot keep a majority when half are lost; use an odd number such as 1, 3 or 5", nodes)
	}
	c.size(section, size)
}

func (c *checker) database() {
	database := &c.project.Database
	c.cluster("database", database.Nodes, &database.Size)
	if len(database.Replicas)+len(database.Shards) > MaxDatabaseGroups {
		c.fail("database", "lists more than the limit of %d replica pools and shards; merge some", MaxDatabaseGroups)
	}
	for i := range database.Shards {
		shard, key := &database.Shards[i], indexed("database.shards", i)
		if _, given := c.lines[key+".nodes"]; !given {
			shard.Nodes = database.Nodes
		}
		shard.Size = cmp.Or(shard.Size, database.Size)
		c.groupName(key, shard.Name)
		c.cluster(key, shard.Nodes, &shard.Size)
	}
	for i := range database.Replicas {
		pool, key := &database.Replicas[i], indexed("database.replicas", i)
		if _, given := c.lines[key+".nodes"]; !given {
			pool.Nodes = 1
		}
		pool.Size, pool.MaxLag = cmp.Or(pool.Size, database.Size), cmp.Or(pool.MaxLag, seconds(10))
		c.groupName(key, pool.Name)
		c.between(key+".nodes", pool.Nodes, 1, MaxStoreNodes)
		c.size(key, &pool.Size)
		if pool.MaxLag < seconds(2) {
			c.fail(key+".max_lag", "is finer than lag is measured; use 2s or more")
		}
	}
	if database.External {
		c.externalDatabase()
	}
}

func (c *checker) externalDatabase() {
	p := c.project
	for _, key := range []string{"database.nodes", "database.size", "database.replicas", "database.shards", "backups"} {
		if _, given := c.lines[key]; given {
			c.fail(key, "is for Primetime's own cluster, and database.external is set; remove one")
		}
	}
	variables := DatabaseVariables(p.Secrets["DATABASE_URL"])
	if variables == nil {
		c.fail("database.external", "needs DATABASE_URL in the file that app.secrets names; write it like postgres://user:password@db.example.com/shop, with signs in the password percent-encoded")
	} else {
		c.reachable("database.external", net.JoinHostPort(variables["DB_HOST"], variables["DB_PORT"]), c.warn)
	}
}

func (c *checker) reachable(key, endpoint string, complain func(key, format string, args ...any)) {
	if !c.project.reachesEndpoint(endpoint) {
		complain(key, "a local fleet cannot reach %s; add it to provider.forward", endpoint)
	}
}

func (c *checker) stores() {
	p := c.project
	c.between("memcached.nodes", p.Memcached.Nodes, 0, MaxStoreNodes)
	if p.Redis.Nodes < 0 || p.Redis.Nodes > 1 {
		c.fail("redis.nodes", "Redis runs on one node; use 1, or 0 for none")
	}
}

var (
	bucketName     = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	fleetingFolder = regexp.MustCompile(`^/(var/lib/(mysql|primetime[^/]*)|tmp|run|dev)(/|$)`)
	regionName     = regexp.MustCompile(`^[a-z0-9-]+$`)
)

func (c *checker) buckets() {
	p := c.project
	c.between("backups.keep", p.Backups.Keep, 0, 1000)
	if p.Backups.Every < seconds(5) {
		c.fail("backups.every", "leaves no time for a backup; use 5s or more")
	}
	if p.S3.Region = strings.ToLower(p.S3.Region); !regionName.MatchString(p.S3.Region) {
		c.fail("s3.region", "%q is not a region; write it like us-east-1", p.S3.Region)
	}
	endpoint, err := url.Parse(p.S3Endpoint())
	if err != nil || !slices.Contains([]string{"http", "https"}, endpoint.Scheme) || endpoint.Hostname() == "" || endpoint.Path != "" || endpoint.User != nil {
		c.fail("s3.endpoint", "is not a store's address; write it like https://fsn1.your-objectstorage.com, with no bucket or key")
		return
	}
	check := func(key string, place bucket.Settings) {
		if !bucketName.MatchString(place.Name) || key == "uploads.bucket" && place.Prefix != "" {
			c.fail(key, "does not name a bucket; use 3 to 63 lower-case letters, digits, dots and hyphens")
		} else if place.AccessKey == "" || place.SecretKey == "" {
			c.fail(key, "needs %s and %s in the file that app.secrets names", accessKeySecret, secretKeySecret)
		}
		c.reachable(key, endpointOf(endpoint), c.fail)
	}
	if place := p.BackupBucket(p.Secrets); place != nil {
		check("backups.to", *place)
	} else if !path.IsAbs(p.Backups.To) || fleetingFolder.MatchString(path.Clean(p.Backups.To)) {
		c.fail("backups.to", "%q is neither s3://BUCKET/PREFIX nor a lasting folder on the database nodes; write a folder like /var/backups/primetime", p.Backups.To)
	}
	if to := p.Event.BackupTo; strings.HasPrefix(to, "s3://") {
		check("event.backup_to", *p.TeardownBucket(p.Secrets))
	} else if to != "" {
		c.fail("event.backup_to", "%q is not a place in a bucket, and nothing else outlives both the fleet and the timer's machine; write it like s3://BUCKET/PREFIX", to)
	}
	if p.Uploads.Bucket != "" {
		check("uploads.bucket", p.Bucket(p.Uploads.Bucket, p.Secrets))
	}
}
