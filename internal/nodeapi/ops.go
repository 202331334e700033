// Package nodeapi is the contract between the CLI and primetime-node: the operations, their values and the
// paths that both sides know. An operation travels over SSH, with its request and result as gob.
// The CLI always calls the node program that it was built with, so the wire format needs no version.
package nodeapi

import (
	"time"

	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/tree"
)

// Request carries a small operation to `primetime-node serve`. A large one is `primetime-node op NAME ALLOWED`,
// with Input and Output on its standard streams.
type Request struct {
	Name    string
	Allowed time.Duration
	Input   []byte
}

// Reply answers a Request.
type Reply struct {
	Output []byte
	Error  string
}

// None stands for no request or no result.
type None = struct{}

// Op is an operation with a result. Bulk input follows its request on standard input.
// Every operation can be repeated, and runs to its end even if the CLI dies.
type Op[Request, Result any] struct{ Name string }

// Stream is an operation whose result is bulk output.
type Stream[Request any] struct{ Name string }

// Operations on any node.
var (
	Observe    = Op[None, Facts]{"observe"}
	Configure  = Op[[]Service, None]{"configure"}
	StartUnits = Op[[]string, None]{"start-units"}
	// StopUnits asks units to stop, and returns those that are still finishing their work.
	StopUnits = Op[[]string, []string]{"stop-units"}
	// DisableUnits keeps the units that match from starting at boot.
	DisableUnits = Op[[]string, None]{"disable-units"}
	// SendAlert fails only if no channel took it, and otherwise returns what went wrong with the others.
	SendAlert   = Op[Alert, string]{"send-alert"}
	ReadHistory = Stream[None]{"read-history"}
	// HoldUnderstudy writes a line once the node's part in a rehearsal is ready, and keeps it as HoldLease does.
	HoldUnderstudy = Stream[Understudy]{"hold-understudy"}
)

// HoldLease takes the node's share of the fleet's lock, and answers with a LeaseAnswer as JSON. It keeps the lease
// while LeaseBeat keeps arriving, and ends at LeaseRelease, at the end of its input, or after LeaseLife of silence.
var HoldLease = Stream[Holder]{"hold-lease"}

// Operations on releases, on a web node or a builder.
var (
	// PrepareRelease reads a tree.Delta as gob, and takes all other files from the base. It returns those that the
	// base turned out not to have intact.
	PrepareRelease = Op[ReleaseDraft, tree.Manifest]{"prepare-release"}
	// FillRelease reads the changed and the lacking files as a compressed tar stream, and completes the release.
	FillRelease     = Op[string, None]{"fill-release"}
	BuildRelease    = Op[Build, None]{"build-release"}
	SeedSpares      = Op[string, None]{"seed-spares"}
	DescribeRelease = Op[string, tree.Manifest]{"describe-release"}
	PackRelease     = Stream[ReleaseFiles]{"pack-release"}
)

// Operations on a web node.
var (
	Stage   = Op[App, None]{"stage"}
	RunTask = Op[Task, None]{"run-task"}
	// Activate moves traffic to a staged generation. The old one keeps running, so that going back is instant.
	Activate = Op[Activation, None]{"activate"}
	// Settle stops the old generation once it is idle, and removes the releases that are not named.
	Settle = Op[[]string, None]{"settle"}
	// PendingJobs counts the due and running jobs of the named queue.
	PendingJobs = Op[string, int]{"pending-jobs"}
	MoveJobs    = Op[JobMove, None]{"move-jobs"}
	ListFiles   = Op[None, tree.Manifest]{"list-files"}
	PackFiles   = Stream[tree.Manifest]{"pack-files"}
	// LackedFiles returns those of the files that the node does not have as they are.
	LackedFiles    = Op[tree.Manifest, tree.Manifest]{"lacked-files"}
	SharedPosition = Op[None, SharedProgress]{"shared-position"}
	// AwaitShared returns once the node has every shared file that another had.
	AwaitShared = Op[SharedProgress, None]{"await-shared"}
	// LeadCron appoints or dismisses the leader of a fleet with an external database.
	LeadCron = Op[bool, None]{"lead-cron"}
	// MergeFiles reads a tar stream that came from the named node.
	MergeFiles = Op[string, tree.Merged]{"merge-files"}
	// Spool reports the waiting mail, and first retries it if asked to.
	Spool    = Op[bool, MailSpool]{"spool"}
	TestMail = Op[Envelope, string]{"test-mail"}
	// PurgeNode takes a regular expression for URLs.
	PurgeNode = Op[string, None]{"purge-node"}
	FetchPage = Op[PageRequest, Fetched]{"fetch-page"}
	// StrayFiles lists what the app has lately written outside the folders that are kept. Zero means since its release.
	StrayFiles = Op[time.Duration, []string]{"stray-files"}
	WarmNode   = Op[Warming, Warmed]{"warm-node"}
)

// Operations on a balancer.
var (
	Route         = Op[Routing, None]{"route"}
	SetSwitch     = Op[Switch, None]{"set-switch"}
	PurgeBalancer = Op[None, None]{"purge-balancer"}
	WarmBalancer  = Op[Warming, Warmed]{"warm-balancer"}
	Certify       = Op[CertificateWant, None]{"certify"}
	OrderRoom     = Op[room.Orders, None]{"order-room"}
	// ViewRoom waits until the orders given at a time are in force.
	ViewRoom = Op[room.Instant, RoomView]{"view-room"}
	// ReadInbox writes each caught mail as a line of JSON.
	ReadInbox = Stream[None]{"read-inbox"}
)

// Operations on a database node.
var (
	// SeedDatabase makes a node that has never run a founding member of a new cluster.
	SeedDatabase     = Op[None, None]{"seed-database"}
	HaltDatabase     = Op[None, None]{"halt-database"}
	DatabasePosition = Op[None, Position]{"database-position"}
	// ConveneDatabase, on every member, lets them start together without one going first.
	ConveneDatabase = Op[Founding, None]{"convene-database"}
	// StartDatabase joins the cluster, or starts it if asked to, and waits until the node is synced.
	StartDatabase = Op[bool, None]{"start-database"}
	SetUpDatabase = Op[Accounts, None]{"set-up-database"}
	// LockApp shuts the app out of the database, or lets it back in.
	LockApp     = Op[bool, None]{"lock-app"}
	SetLeader   = Op[string, None]{"set-leader"}
	Checksums   = Op[string, Contents]{"checksums"}
	Inspect     = Op[Inspection, Inspected]{"inspect"}
	CountTables = Op[string, int]{"count-tables"}
	// DumpDatabase ends with the notes on what it adapted, as comments.
	DumpDatabase = Stream[DumpRequest]{"dump-database"}
	// Resign lets the app's transactions end, and hands the writer's role to another member. False withdraws that.
	Resign = Op[bool, None]{"resign"}
	// RestartDatabase resigns, and comes back synced with the settings that the node now has.
	RestartDatabase = Op[None, None]{"restart-database"}

	// StageDump loads a dump into a throwaway server, and checks it there.
	StageDump     = Op[Staging, LoadReport]{"stage-dump"}
	OfferStaged   = Op[Handover, None]{"offer-staged"}
	FetchStaged   = Op[Handover, None]{"fetch-staged"}
	DiscardStaged = Op[None, None]{"discard-staged"}
	// AdoptStaged makes the staged data, if there is any, a halted node's own.
	AdoptStaged = Op[None, None]{"adopt-staged"}

	ListBackups = Op[None, []StoredBackup]{"list-backups"}
	ReadBackup  = Stream[string]{"read-backup"}
)

// Operations on the Redis node. Its data travels as an RDB file.
var (
	// SaveRedis leaves the server stopped, so that nothing is written after it.
	SaveRedis = Stream[None]{"save-redis"}
	// CheckRedis reads a file through, and counts its keys.
	CheckRedis = Op[None, int]{"check-redis"}
	// LoadRedis gives a node its data. Unless told to overwrite, it leaves alone one that has ever run Redis.
	LoadRedis = Op[bool, None]{"load-redis"}
)
