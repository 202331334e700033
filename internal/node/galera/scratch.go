package galera

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/sqldump"
)

// CopyForRehearsal gives a login that can see nothing else a copy of a database. Tables are made with their indexes,
// because adding one afterwards would stall the whole cluster for as long as that took.
func CopyForRehearsal(ctx context.Context, source, password string) error {
	var size uint64
	var disk unix.Statfs_t
	db := Root("")
	defer db.Close()
	err := errors.Join(DropRehearsal(ctx), unix.Statfs(dataDir, &disk),
		db.QueryRowContext(ctx, "SELECT IFNULL(SUM(data_length + index_length), 0) FROM information_schema.tables WHERE table_schema = ?", source).Scan(&size))
	if err != nil {
		return err
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < 2*size+1<<30 {
		return fmt.Errorf("a copy of %s of data would leave too little of the %s that is free; use a larger database.size", humanize.Bytes(size), humanize.Bytes(free))
	}
	name := sqldump.Identifier(nodeapi.RehearsalDatabase)
	if err := execute(ctx, db, Statement{SQL: "CREATE DATABASE " + name}, login(nodeapi.RehearsalAccount, password, "ALL ON "+name+".*")); err != nil {
		return err
	}
	const loginFile = "/run/primetime-rehearsal.cnf"
	if err := os.WriteFile(loginFile, fmt.Appendf(nil, "[client]\nuser=%s\npassword=%s\n", nodeapi.RehearsalAccount, password), 0o600); err != nil {
		return err
	}
	defer os.Remove(loginFile)
	return relay.Pipe(func(w io.Writer) error { return Dump(ctx, nodeapi.DumpRequest{Database: source}, w) }, func(r io.Reader) error {
		return system.Stream(ctx, r, nil, "mariadb", "--defaults-extra-file="+loginFile, "--binary-mode", "--sandbox", "--max-allowed-packet=1G", nodeapi.RehearsalDatabase)
	})
}

// DropRehearsal ends its sessions first. A drop that waited for one would hold up every write in the cluster.
func DropRehearsal(ctx context.Context) error {
	return Execute(ctx, Statement{"DROP USER IF EXISTS ?", []any{nodeapi.RehearsalAccount}}, Statement{"KILL USER ?", []any{nodeapi.RehearsalAccount}},
		Statement{SQL: "DROP DATABASE IF EXISTS " + sqldump.Identifier(nodeapi.RehearsalDatabase)})
}
