package galera

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/tail"
	"github.com/primetime-cli/primetime/internal/wait"
)

// Dump writes a database as SQL. Nothing may be writing to it.
func Dump(ctx context.Context, database string, output io.Writer) error {
	db := open(serverSocket)
	defer db.Close()
	tables, err := listTables(ctx, db, database)
	if err != nil {
		return err
	}
	// mariadb-dump rounds FLOAT values, so the rows of such tables are written here instead.
	tables = slices.DeleteFunc(tables, func(t table) bool {
		return !slices.ContainsFunc(t.columns, func(c column) bool { return c.kind == "float" })
	})
	// Each INSERT commits by itself: Galera refuses a transaction over 2 GB.
	common := []string{"--single-transaction", "--hex-blob", "--skip-add-locks", "--skip-disable-keys", "--skip-no-autocommit", "--max-allowed-packet=1G", database}
	first := []string{"--skip-triggers", "--routines", "--dump-history"}
	for _, t := range tables {
		first = append(first, "--ignore-table-data="+database+"."+t.name)
	}
	if err := system.Stream(ctx, nil, output, "mariadb-dump", append(first, common...)...); err != nil {
		return err
	}
	for _, t := range tables {
		if err := dumpRows(ctx, db, t, output); err != nil {
			return fmt.Errorf("dump %s: %w", t, err)
		}
	}
	// Triggers come last, so that loading the rows fires none.
	return system.Stream(ctx, nil, output, "mariadb-dump", append([]string{"--no-create-info", "--no-data", "--triggers", "--events"}, common...)...)
}

// literal is an expression that the server turns into the SQL for a column's value.
func (c column) literal() string {
	switch c.kind {
	case "float", "double", "decimal", "tinyint", "smallint", "mediumint", "int", "bigint", "year":
		return "IFNULL(CONCAT(" + c.exact() + "), 'NULL')"
	case "date", "time", "datetime", "timestamp", "uuid", "inet4", "inet6":
		return "QUOTE(CONCAT(" + c.exact() + "))"
	case "bit":
		return "IFNULL(CONCAT(" + c.exact() + " + 0), 'NULL')"
	}
	// Text goes as its stored bytes, which no character set conversion can alter.
	return "IFNULL(CONCAT('X''', HEX(CONCAT(" + c.exact() + ")), ''''), 'NULL')"
}

func dumpRows(ctx context.Context, db *sql.DB, t table, output io.Writer) error {
	const statementBytes = 1 << 20
	var names, literals []string
	for _, c := range t.columns {
		names, literals = append(names, identifier(c.name)), append(literals, "CONVERT("+c.literal()+" USING ascii)")
	}
	pending := []byte("SET NAMES utf8mb4, time_zone = '+00:00', foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO';\n")
	var row sql.RawBytes
	inStatement := false
	flush := func() error {
		if inStatement {
			pending = append(pending, ";\n"...)
		}
		_, err := output.Write(pending)
		pending, inStatement = pending[:0], false
		return err
	}
	query := fmt.Sprintf("SET STATEMENT time_zone = '+00:00' FOR SELECT CONCAT(%s) FROM %s", strings.Join(literals, ", ',', "), t)
	err := eachRow(ctx, db, query, nil, []any{&row}, func() error {
		if inStatement {
			pending = fmt.Appendf(pending, ",\n(%s)", row)
		} else {
			pending = fmt.Appendf(pending, "INSERT INTO %s (%s) VALUES\n(%s)", identifier(t.name), strings.Join(names, ","), row)
		}
		if inStatement = true; len(pending) < statementBytes {
			return nil
		}
		return flush()
	})
	return errors.Join(err, flush())
}

// Load replaces a database with a dump, and sums up the result.
func Load(ctx context.Context, database string, dump io.Reader) (nodeapi.Contents, error) {
	return load(ctx, serverSocket, database, dump)
}

func load(ctx context.Context, socket, database string, dump io.Reader) (nodeapi.Contents, error) {
	fresh := fmt.Sprintf("DROP DATABASE IF EXISTS %s;\nCREATE DATABASE %[1]s;\nUSE %[1]s;\n", identifier(database))
	err := system.Stream(ctx, io.MultiReader(strings.NewReader(fresh), dump), nil,
		"mariadb", "--socket="+socket, "--sandbox", "--binary-mode", "--comments", "--skip-print-query-on-error", "--max-allowed-packet=1G")
	if err != nil {
		return nodeapi.Contents{}, err
	}
	return checksums(ctx, socket, database)
}

// RehearseLoad loads a dump into a throwaway server beside the real one, and sums up the result.
func RehearseLoad(ctx context.Context, database string, dump io.Reader) (contents nodeapi.Contents, err error) {
	const dir = "/var/lib/primetime-rehearsal"
	const socket = dir + "/server.sock"
	if err := os.RemoveAll(dir); err != nil {
		return contents, err
	}
	defer os.RemoveAll(dir)
	if err := system.Stream(ctx, nil, nil, "cp", "--archive", nodeapi.EmptyDatabase, dir); err != nil {
		return contents, err
	}
	log := &tail.Buffer{Limit: 1500}
	scratch := exec.Command("setpriv", "--reuid=mysql", "--regid=mysql", "--clear-groups", "--pdeathsig=KILL", server,
		"--datadir="+dir, "--socket="+socket, "--pid-file="+dir+"/pid", "--skip-networking", "--wsrep-on=OFF", "--wsrep-provider=none",
		"--innodb-buffer-pool-size=128M", "--innodb-log-file-size=64M", "--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=OFF")
	scratch.Stderr = log
	if err := scratch.Start(); err != nil {
		return contents, err
	}
	running, ended := context.WithCancel(ctx)
	exited := make(chan struct{})
	go func() {
		_ = scratch.Wait()
		ended()
		close(exited)
	}()
	defer func() {
		_ = scratch.Process.Signal(syscall.SIGKILL)
		<-exited
	}()
	db := open(socket)
	defer db.Close()
	if err := wait.Until(running, 50*time.Millisecond, func() error { return db.PingContext(running) }); err != nil {
		return contents, fmt.Errorf("the throwaway server did not start: %w\n%s", err, log)
	}
	if _, err := db.ExecContext(ctx, "CREATE USER ?", nodeapi.AppAccount); err != nil { // views name it as their definer
		return contents, err
	}
	return load(ctx, socket, database, dump)
}
