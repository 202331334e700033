package galera

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/sqldump"
	"github.com/primetime-cli/primetime/internal/tail"
	"github.com/primetime-cli/primetime/internal/userfs"
	"github.com/primetime-cli/primetime/internal/wait"
)

// A dump is never run against the cluster. It is loaded once, by a throwaway server with no replication to pay for,
// and checked there. Its data folder is then copied to the other members, and the cluster is founded on it afresh.
const (
	stagedDir    = "/var/lib/primetime-staged"
	rehearsalDir = "/var/lib/primetime-rehearsal"
	// wholeFile follows the data in a staged folder, and in its copy.
	wholeFile = "whole"
)

// Pace is how much of this node a load may use.
func Pace(memoryMB int) sqldump.Pace {
	return sqldump.Pace{Connections: min(max(2, runtime.NumCPU()), 8), ReadAhead: int64(min(memoryMB/8, 512)) << 20}
}

// StageDump loads a dump beside the live database.
func StageDump(ctx context.Context, staging nodeapi.Staging, dump io.Reader) (report nodeapi.LoadReport, err error) {
	dir := rehearsalDir
	if staging.Keep {
		dir = stagedDir
	}
	defer func() {
		if err != nil || !staging.Keep {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	scratch, err := startScratch(ctx, dir, staging.MemoryMB)
	if err != nil {
		return report, err
	}
	defer scratch.stop(syscall.SIGKILL)
	accounts := staging.Accounts
	if err := execute(ctx, scratch.root, AppStatements(accounts.Database, accounts.AppPassword)...); err != nil {
		return report, err
	}
	// As the app, so that a dump can do nothing that the app could not.
	db := sqldump.Login{Network: "unix", Address: scratch.socket, User: nodeapi.AppAccount, Password: accounts.AppPassword, Database: accounts.Database}.Open()
	defer db.Close()
	if report, err = sqldump.Load(ctx, db, dump, Pace(staging.MemoryMB)); err == nil && staging.Sum {
		report.Contents, err = sqldump.Checksums(ctx, db)
	}
	if err != nil || !staging.Keep {
		return report, err
	}
	if scratch.stop(syscall.SIGTERM); scratch.failure != nil {
		return report, fmt.Errorf("the throwaway server did not stop cleanly: %w\n%s", scratch.failure, scratch.log)
	}
	return report, errors.Join(system.Flush(dir), system.WriteFile(filepath.Join(dir, wholeFile), nil, 0o600))
}

// scratchServer is a MariaDB that nothing else can reach.
type scratchServer struct {
	socket  string
	root    *sql.DB
	process *os.Process
	log     *tail.Buffer
	exited  chan struct{}
	failure error
}

func startScratch(ctx context.Context, dir string, memoryMB int) (*scratchServer, error) {
	data, work := dir+"/data", dir+"/work"
	script := `rm -rf "$1" && mkdir -m 711 "$1" && cp --archive "$2" "$3" && install --directory --owner=mysql --mode=700 "$4"`
	if err := system.Stream(ctx, nil, nil, "sh", "-c", script, "sh", dir, nodeapi.EmptyDatabase, data, work); err != nil {
		return nil, err
	}
	s := &scratchServer{socket: work + "/server.sock", log: &tail.Buffer{Limit: 1500}, exited: make(chan struct{})}
	cmd := exec.CommandContext(ctx, "setpriv", "--reuid=mysql", "--regid=mysql", "--clear-groups", "--pdeathsig=KILL", server,
		"--datadir="+data, "--tmpdir="+work, "--socket="+s.socket, "--pid-file="+work+"/pid", "--skip-networking", "--skip-log-bin", "--skip-ssl",
		"--wsrep-on=OFF", "--wsrep-provider=none", "--read-only=OFF", fmt.Sprintf("--innodb-buffer-pool-size=%dM", max(128, memoryMB/4)),
		// Nothing need be durable until the folder is flushed as a whole.
		"--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=OFF", "--innodb-data-file-buffering=ON", "--innodb-log-file-buffering=ON",
		"--debug-no-sync", "--innodb-sort-buffer-size=8M", "--innodb-buffer-pool-dump-at-shutdown=OFF",
		"--innodb-stats-auto-recalc=OFF") // it would spin on each table that is loading, and Load analyses them all
	cmd.Stderr = s.log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.process, s.root = cmd.Process, sqldump.Login{Network: "unix", Address: s.socket, User: "root"}.Open()
	running, ended := context.WithCancel(ctx)
	go func() {
		s.failure = cmd.Wait()
		ended()
		close(s.exited)
	}()
	if err := wait.Until(running, 50*time.Millisecond, func() error { return s.root.PingContext(running) }); err != nil {
		s.stop(syscall.SIGKILL)
		return nil, fmt.Errorf("the throwaway server did not start: %w\n%s", err, s.log)
	}
	return s, nil
}

func (s *scratchServer) stop(signal syscall.Signal) {
	s.root.Close()
	_ = s.process.Signal(signal) // it may have ended already
	<-s.exited
}

// DiscardStaged frees the disk of a load that is not wanted.
func DiscardStaged(context.Context, nodeapi.None) error { return os.RemoveAll(stagedDir) }

// AdoptStaged gives the staged data the position that the image left its empty folder at, which it still has.
func AdoptStaged(context.Context, nodeapi.None) error {
	const data = stagedDir + "/data"
	if !system.Exists(data) || !system.Exists(filepath.Join(stagedDir, wholeFile)) {
		return nil
	}
	if err := claimSeed(data); err != nil {
		return err
	}
	if err := os.RemoveAll(dataDir); err != nil {
		return err
	}
	if err := os.Rename(data, dataDir); err != nil {
		return err
	}
	return errors.Join(userfs.SyncDir(filepath.Dir(dataDir)), os.RemoveAll(stagedDir))
}
