package galera

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/sqldump"
)

const serverSocket = nodeapi.DatabaseSocket

// Root logs in to this node's server as root, whom it knows by the socket's peer.
func Root(database string) *sql.DB {
	return sqldump.Login{Network: "unix", Address: serverSocket, User: "root", Database: database}.Open()
}

// AsApp logs in to this node's server as the app.
func AsApp(accounts nodeapi.Accounts) *sql.DB {
	return sqldump.Login{Network: "unix", Address: serverSocket, User: nodeapi.AppAccount, Password: accounts.AppPassword, Database: accounts.Database}.Open()
}

type status struct {
	primary bool
	synced  bool // or a donor, which keeps serving
	members []string
	gaveUp  bool // Galera has closed, and will not try the cluster again
}

func readStatus(ctx context.Context, db *sql.DB) (s status, err error) {
	var name, value string
	err = sqldump.EachRow(ctx, db, `SHOW GLOBAL STATUS WHERE Variable_name IN ('wsrep_cluster_status', 'wsrep_local_state', 'wsrep_incoming_addresses', 'wsrep_connected')`,
		[]any{&name, &value}, func() error {
			switch name {
			case "wsrep_cluster_status":
				s.primary = value == "Primary"
			case "wsrep_connected":
				s.gaveUp = value == "OFF"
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
	db := Root("")
	defer db.Close()
	state, err := readStatus(ctx, db)
	if facts.Primary, facts.Synced = state.primary, state.primary && state.synced; err != nil || !facts.Synced {
		return facts
	}
	_ = db.QueryRowContext(ctx, "SELECT @@log_bin").Scan(&facts.Binlog) // the status has just been read
	// It fails, and leaves the rest empty, until SetUp has run.
	_ = db.QueryRowContext(ctx, `SELECT w.node = ? AND NOT @@read_only, w.term, s.accounts, s.founded, IFNULL((SELECT node FROM primetime.cron_leader), ''),
		EXISTS (SELECT 1 FROM mysql.global_priv WHERE User = ? AND JSON_EXTRACT(Priv, '$.account_locked') = 'true')
		FROM primetime.writer w, primetime.setup s`, system.Hostname(), nodeapi.AppAccount).
		Scan(&facts.Writer, &facts.Term, &facts.Accounts, &facts.Founded, &facts.Leader, &facts.AppLocked)
	return facts
}
