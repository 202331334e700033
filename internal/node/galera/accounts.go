package galera

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/sqldump"
	"github.com/primetime-cli/primetime/internal/wait"
)

// Statement is SQL and its values.
type Statement struct {
	SQL  string
	Args []any
}

func execute(ctx context.Context, db *sql.DB, statements ...Statement) error {
	for _, s := range statements {
		if _, err := db.ExecContext(ctx, s.SQL, s.Args...); err != nil {
			return fmt.Errorf("%.40s: %w", s.SQL, err)
		}
	}
	return nil
}

// Execute runs statements on this node's server, as root.
func Execute(ctx context.Context, statements ...Statement) error {
	db := Root("")
	defer db.Close()
	return execute(ctx, db, statements...)
}

// login creates an account and gives it its rights in one statement, which is one stall of the cluster.
func login(account, password, rights string) Statement {
	return Statement{"GRANT " + rights + " TO ? IDENTIFIED BY ?", []any{account, password}}
}

// AppStatements create the app's database and its login.
func AppStatements(database, password string) []Statement {
	name := sqldump.Identifier(database)
	return []Statement{{SQL: "CREATE DATABASE IF NOT EXISTS " + name}, login(nodeapi.AppAccount, password, "ALL ON "+name+".*")}
}

// ReaderStatement creates the login that the app has on replicas.
func ReaderStatement(accounts nodeapi.Accounts) Statement {
	return login(nodeapi.ReaderAccount, accounts.ReaderPassword, "SELECT, SHOW VIEW, EXECUTE ON "+sqldump.Identifier(accounts.Database)+".*")
}

const oneRow = "id TINYINT PRIMARY KEY DEFAULT 1"

// HeartbeatStatements create the row that the writer keeps setting to the time.
func HeartbeatStatements() []Statement {
	return []Statement{{SQL: "CREATE TABLE IF NOT EXISTS primetime.heartbeat (" + oneRow + ", at BIGINT NOT NULL)"}, {SQL: "INSERT IGNORE INTO primetime.heartbeat (at) VALUES (0)"}}
}

// SetUp creates the app's database, the logins, and the tables of Primetime's own schema, which the image has.
func SetUp(ctx context.Context, accounts nodeapi.Accounts) error {
	return Execute(ctx, slices.Concat(AppStatements(accounts.Database, accounts.AppPassword), HeartbeatStatements(), []Statement{
		ReaderStatement(accounts),
		login(nodeapi.CronAccount, accounts.CronPassword, "SELECT, INSERT, UPDATE ON primetime.*"),
		login(nodeapi.ReplicaAccount, accounts.ReplicaPassword, "SELECT, SHOW VIEW, SHOW CREATE ROUTINE, EXECUTE, TRIGGER, EVENT, REPLICATION SLAVE, BINLOG MONITOR ON *.*"),
		{SQL: "CREATE TABLE IF NOT EXISTS primetime.writer (" + oneRow + ", node VARCHAR(64) NOT NULL, term BIGINT NOT NULL)"},
		{SQL: "CREATE TABLE IF NOT EXISTS primetime.cron_leader (" + oneRow + ", node VARCHAR(64) NOT NULL, seen BIGINT NOT NULL, audited BIGINT NOT NULL)"},
		{SQL: `CREATE TABLE IF NOT EXISTS primetime.cron_ticks (due BIGINT, job VARCHAR(64), node VARCHAR(64) NOT NULL,
			claim VARCHAR(32) NOT NULL, PRIMARY KEY (due, job))`},
		{SQL: "CREATE TABLE IF NOT EXISTS primetime.setup (" + oneRow + ", format INT NOT NULL, founded BIGINT NOT NULL, accounts VARCHAR(32) NOT NULL)"},
		{"INSERT IGNORE INTO primetime.writer (node, term) VALUES (?, 0)", []any{system.Hostname()}},
		{"INSERT INTO primetime.setup (format, founded, accounts) VALUES (1, UNIX_TIMESTAMP(), ?) ON DUPLICATE KEY UPDATE accounts = VALUES(accounts)", []any{nodeapi.Fingerprint(accounts)}},
	})...)
}

// SetLeader moves cron in one commit, so there is never a second leader and never none.
func SetLeader(ctx context.Context, node string) error {
	return Execute(ctx, Statement{`INSERT INTO primetime.cron_leader (node, seen, audited) VALUES (?, UNIX_TIMESTAMP(), UNIX_TIMESTAMP())
		ON DUPLICATE KEY UPDATE node = VALUES(node), seen = VALUES(seen)`, []any{node}})
}

// LockApp refuses the app's logins and ends its sessions, or lets it back in.
func LockApp(ctx context.Context, locked bool) error {
	if !locked {
		return Execute(ctx, Statement{"ALTER USER IF EXISTS ? ACCOUNT UNLOCK", []any{nodeapi.AppAccount}})
	}
	db := Root("")
	defer db.Close()
	if err := execute(ctx, db, Statement{"ALTER USER IF EXISTS ? ACCOUNT LOCK", []any{nodeapi.AppAccount}}); err != nil {
		return err
	}
	return wait.Until(ctx, 100*time.Millisecond, func() error {
		if sessions, err := endSessions(ctx, db, everySession); err != nil || sessions > 0 {
			return errors.Join(errors.New("the app still has database sessions"), err)
		}
		return nil
	})
}

// sessionFilter is a condition on the process list.
type sessionFilter string

const (
	noSession    sessionFilter = "FALSE"
	idleSessions sessionFilter = "command = 'Sleep' AND time_ms > 250 AND id NOT IN (SELECT trx_mysql_thread_id FROM information_schema.innodb_trx)"
	everySession sessionFilter = "TRUE"
)

// endSessions kills some of the app's connections to this node, and returns how many it has, killed or not.
// Those that have not logged in yet count too.
func endSessions(ctx context.Context, db *sql.DB, ending sessionFilter) (found int, err error) {
	var id int64
	var ends bool
	query := fmt.Sprintf("SELECT id, user = '%s' AND %s FROM information_schema.processlist WHERE user IN ('%[1]s', 'unauthenticated user')", nodeapi.AppAccount, ending)
	err = sqldump.EachRow(ctx, db, query, []any{&id, &ends}, func() error {
		if found++; ends {
			_, _ = db.ExecContext(ctx, "KILL ?", id) // it may have just ended, or be in the middle of a commit
		}
		return nil
	})
	return found, err
}
