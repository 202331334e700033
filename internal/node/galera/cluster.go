package galera

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

const serverSocket = "/run/mysqld/mysqld.sock"

// open logs in as root, whom the server knows by the socket's peer.
func open(socket string) *sql.DB { return Connect("unix", socket, "root", "") }

// Connect returns a pool, which dials at first use.
func Connect(network, address, user, password string) *sql.DB {
	settings := mysql.NewConfig()
	settings.Net, settings.Addr, settings.User, settings.Passwd = network, address, user, password
	settings.InterpolateParams, settings.MaxAllowedPacket, settings.Logger = true, 1<<30, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(settings)
	if err != nil {
		panic(err) // only for settings that this function never makes
	}
	return sql.OpenDB(connector)
}

// eachRow scans every row of a query into the same targets, and calls visit after each.
func eachRow(ctx context.Context, db *sql.DB, query string, args, targets []any, visit func() error) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

func identifier(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

type status struct {
	primary bool
	synced  bool // or a donor, which keeps serving
	members []string
}

func readStatus(ctx context.Context, db *sql.DB) (s status, err error) {
	var name, value string
	err = eachRow(ctx, db, `SHOW GLOBAL STATUS WHERE Variable_name IN ('wsrep_cluster_status', 'wsrep_local_state', 'wsrep_incoming_addresses')`,
		nil, []any{&name, &value}, func() error {
			switch name {
			case "wsrep_cluster_status":
				s.primary = value == "Primary"
			case "wsrep_local_state":
				const donor, synced = "2", "4"
				s.synced = value == synced || value == donor
			default: // each node gives its name as its incoming address
				for member := range strings.SplitSeq(value, ",") {
					member, _, _ = strings.Cut(member, ":")
					s.members = append(s.members, member)
				}
			}
			return nil
		})
	return s, err
}

// Observe describes the node's database, if one runs.
func Observe(ctx context.Context) (facts nodeapi.DatabaseFacts) {
	if !system.IsEnabled(nodeapi.DatabaseUnit) {
		return facts
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	db := open(serverSocket)
	defer db.Close()
	state, err := readStatus(ctx, db)
	if facts.Primary, facts.Synced = state.primary, state.primary && state.synced; err != nil || !facts.Synced {
		return facts
	}
	// It fails, and leaves the rest empty, until SetUp has run.
	_ = db.QueryRowContext(ctx, `SELECT w.node = ? AND NOT @@read_only, s.accounts, IFNULL((SELECT node FROM primetime.cron_leader), ''),
		EXISTS (SELECT 1 FROM mysql.global_priv WHERE User = ? AND JSON_EXTRACT(Priv, '$.account_locked') = 'true')
		FROM primetime.writer w, primetime.setup s`, system.Hostname(), nodeapi.AppAccount).
		Scan(&facts.Writer, &facts.Accounts, &facts.Leader, &facts.AppLocked)
	return facts
}

type statement struct {
	sql  string
	args []any
}

func execute(ctx context.Context, statements ...statement) error {
	db := open(serverSocket)
	defer db.Close()
	for _, s := range statements {
		if _, err := db.ExecContext(ctx, s.sql, s.args...); err != nil {
			return fmt.Errorf("%.40s: %w", s.sql, err)
		}
	}
	return nil
}

// SetUp creates the app's database, the logins, and the tables of Primetime's own schema, which the image has.
func SetUp(ctx context.Context, accounts nodeapi.Accounts) error {
	const oneRow = "id TINYINT PRIMARY KEY DEFAULT 1"
	database := identifier(accounts.Database)
	return execute(ctx,
		statement{sql: "CREATE DATABASE IF NOT EXISTS " + database},
		statement{"CREATE USER IF NOT EXISTS ? IDENTIFIED BY ?", []any{nodeapi.AppAccount, accounts.AppPassword}},
		statement{"GRANT ALL ON " + database + ".* TO ?", []any{nodeapi.AppAccount}},
		statement{"CREATE USER IF NOT EXISTS ? IDENTIFIED BY ?", []any{nodeapi.CronAccount, accounts.CronPassword}},
		statement{"GRANT SELECT, INSERT, UPDATE ON primetime.* TO ?", []any{nodeapi.CronAccount}},
		statement{sql: "CREATE TABLE IF NOT EXISTS primetime.writer (" + oneRow + ", node VARCHAR(64) NOT NULL, term BIGINT NOT NULL)"},
		statement{sql: "CREATE TABLE IF NOT EXISTS primetime.cron_leader (" + oneRow + ", node VARCHAR(64) NOT NULL, audited BIGINT NOT NULL)"},
		statement{sql: `CREATE TABLE IF NOT EXISTS primetime.cron_ticks (due BIGINT, job VARCHAR(64), node VARCHAR(64) NOT NULL,
			claim VARCHAR(32) NOT NULL, PRIMARY KEY (due, job))`},
		statement{sql: "CREATE TABLE IF NOT EXISTS primetime.setup (" + oneRow + ", format INT NOT NULL, accounts VARCHAR(32) NOT NULL)"},
		statement{"INSERT IGNORE INTO primetime.writer (node, term) VALUES (?, 0)", []any{system.Hostname()}},
		statement{"REPLACE INTO primetime.setup (format, accounts) VALUES (1, ?)", []any{nodeapi.Fingerprint(accounts)}})
}

// SetLeader moves cron in one commit, so there is never a second leader and never none.
func SetLeader(ctx context.Context, node string) error {
	return execute(ctx, statement{
		"INSERT INTO primetime.cron_leader (node, audited) VALUES (?, UNIX_TIMESTAMP()) ON DUPLICATE KEY UPDATE node = VALUES(node)", []any{node},
	})
}

// LockApp refuses the app's logins and ends its sessions, or lets it back in.
func LockApp(ctx context.Context, locked bool) error {
	if !locked {
		return execute(ctx, statement{"ALTER USER IF EXISTS ? ACCOUNT UNLOCK", []any{nodeapi.AppAccount}})
	}
	if err := execute(ctx, statement{"ALTER USER IF EXISTS ? ACCOUNT LOCK", []any{nodeapi.AppAccount}}); err != nil {
		return err
	}
	db := open(serverSocket)
	defer db.Close()
	return wait.Until(ctx, 100*time.Millisecond, func() error {
		if sessions, err := endSessions(ctx, db); err != nil || sessions > 0 {
			return errors.Join(errors.New("the app still has database sessions"), err)
		}
		return nil
	})
}

// endSessions kills the app's connections to this node, and returns how many it found.
func endSessions(ctx context.Context, db *sql.DB) (found int, err error) {
	var id int64
	err = eachRow(ctx, db, "SELECT id FROM information_schema.processlist WHERE user = ?", []any{nodeapi.AppAccount}, []any{&id}, func() error {
		found++
		_, _ = db.ExecContext(ctx, "KILL ?", id) // it may have just ended, or be in the middle of a commit
		return nil
	})
	return found, err
}
