package nodeapi

// Places on a node. A running fleet depends on them, so they are a stored format.
const (
	Program     = "/usr/local/bin/primetime-node"
	ProgramsDir = "/opt/primetime"
	ConfigDir   = "/etc/primetime"
	StateDir    = "/var/lib/primetime"
	// ClaimDir says whose node a host is, and how to put the host back as it was.
	ClaimDir = "/var/lib/primetime-claim"
	// SystemFile names the image layer that holds the node's packages.
	SystemFile = ConfigDir + "/system"

	AppUser     = "app"
	AppDir      = "/srv/app"
	ReleasesDir = AppDir + "/releases"
	SlotsDir    = AppDir + "/slots"
	LiveSlot    = AppDir + "/live"
	// KeptDir holds SharedFolder and ScratchFolder, which outlive releases.
	KeptDir       = AppDir + "/kept"
	SharedFolder  = "shared"
	ScratchFolder = "scratch"

	QueueConfigFile = "queue.cfg"
	QueueMaster     = "/run/primetime-queue/master.sock"
	QueueSocket     = "/run/primetime-queue/http.sock"
	BalancerMaster  = "/run/haproxy/master.sock"
	RoutesFile      = StateDir + "/routes.map"
	ServersFile     = StateDir + "/servers.cfg"
	CacheEraFile    = "/etc/haproxy/cache-era.map"
	InsideSocket    = "/run/haproxy/inside.sock"
	RoomSocket      = "/run/primetime-room.sock"
	CertificatesDir = "/etc/haproxy/ordered"

	RoomFile    = ConfigDir + "/room.json"
	StewardFile = ConfigDir + "/steward.json"
	WatchFile   = ConfigDir + "/watch.json"
	// HistoryFile has a line of JSON for every ten seconds.
	HistoryFile = StateDir + "/history.jsonl"
	CronFile    = ConfigDir + "/cron.json"
	InboxFile   = ConfigDir + "/inbox.json"
	MembersFile = ConfigDir + "/members.json"
	ProxyFile   = ConfigDir + "/database-proxy.json"
	ReplicaFile = ConfigDir + "/replica.json"
	BackupFile  = ConfigDir + "/backups.json"
	// SyncthingDir holds the config and the key that Syncthing is started with.
	SyncthingDir    = ConfigDir + "/syncthing"
	SyncthingSocket = "/run/primetime-shared/api.sock"
	RedisDir        = "/var/lib/redis"
	AppLoginFile    = ConfigDir + "/app.cnf"
	// EmptyDatabase is a MariaDB data folder as the image has it.
	EmptyDatabase = "/usr/share/primetime/empty-database"
)

// AllJournals is journalctl's option for a node whose machine id a vendor's first-boot script may have changed.
const AllJournals = "--merge"

// ClientHeader carries the key that keeps a sticky service's client on one process.
const ClientHeader = "Primetime-Client"

// Ports on a node.
const (
	CachePort     = 6081 // Varnish, for the balancers
	CacheAdmin    = "127.0.0.1:6083"
	MonitorPort   = 9200
	WatchPort     = 9400
	RoomPort      = 9300
	InboxPort     = 2525
	HandoverPort  = 4445
	SyncthingPort = 22000
	DatabasePort  = 3306
	RedisPort     = 6379
	MemcachedPort = 11211
	// HealthPath is answered by a web node's queue: 200 while some app process is healthy, 404 while none is.
	HealthPath = "/.primetime/health"
)

// Units that operations name.
const (
	BalancerUnit  = "haproxy.service"
	StewardUnit   = "primetime-steward.service"
	QueueUnit     = "primetime-queue.service"
	AppUnits      = "primetime-app@*.service"
	WorkerUnit    = "primetime-worker.service"
	MailUnit      = "postfix.service"
	CronUnit      = "primetime-cron.service"
	DatabaseUnit  = "mariadb.service"
	MemcachedUnit = "primetime-memcached.service"
	RedisUnit     = "primetime-redis.service"
	SharedUnit    = "primetime-shared.service"
)

// Database accounts.
const (
	AppAccount     = "app"
	ReaderAccount  = "app_reader"
	CronAccount    = "primetime"
	RedisAccount   = "redis"
	ReplicaAccount = "primetime_replica"
)

// SyncthingKey is no secret: only root and the app can open SyncthingSocket.
const SyncthingKey = "local"

// UnitDir holds the units that Primetime writes.
const UnitDir = "/etc/systemd/system"

// InnerPorts are closed to all but the fleet's own machines.
func InnerPorts() []int {
	const stateTransfer, galera, incrementalTransfer = 4444, 4567, 4568
	return []int{
		InboxPort, DatabasePort, stateTransfer, HandoverPort, galera, incrementalTransfer, CachePort, RedisPort, MonitorPort, RoomPort,
		MemcachedPort, SyncthingPort, WatchPort, RehearsalRedisPort, RehearsalMemcachedPort,
	}
}
