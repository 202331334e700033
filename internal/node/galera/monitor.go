package galera

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"os"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

const (
	lookEvery = 200 * time.Millisecond
	// patience is how long a writer that is still a member may go without taking writes.
	patience = 15 * time.Second

	// resignedFile keeps a node from the writer's role, for resignationLife at most: the CLI may die.
	resignedFile    = "/run/primetime-resigned"
	resignationLife = 2 * time.Minute
)

// monitor decides whether this node is the one writer, and tells the web nodes' proxies.
//
// The writer is a row in the cluster itself. A node takes the role by updating that row, so Galera's
// certification picks one winner and a minority can pick none. Every other node stays read-only.
type monitor struct {
	*Beacon
	db         *sql.DB
	self       string
	members    nodeapi.Members
	writerSeen time.Time
	beaten     time.Time
	connected  time.Time
}

// Monitor runs until ctx ends.
func Monitor(ctx context.Context) (err error) {
	m := &monitor{Beacon: NewBeacon(memberHold), db: Root(""), self: system.Hostname(), writerSeen: time.Now(), connected: time.Now()}
	if m.members, err = system.ReadJSON[nodeapi.Members](nodeapi.MembersFile); err != nil {
		return err
	}
	return m.Serve(ctx, m.members.Addresses[m.self], lookEvery, m.look)
}

func resigned() bool {
	info, err := os.Stat(resignedFile)
	return err == nil && time.Since(info.ModTime()) < resignationLife
}

func (m *monitor) look(forever context.Context) {
	ctx, cancel := context.WithTimeout(forever, verdictLife)
	defer cancel()
	if members, err := system.ReadJSON[nodeapi.Members](nodeapi.MembersFile); err == nil {
		m.members = members
	}
	state, err := readStatus(ctx, m.db)
	var readOnly bool
	if err == nil {
		err = m.db.QueryRowContext(ctx, "SELECT @@read_only").Scan(&readOnly)
	}
	if err != nil || !state.gaveUp {
		m.connected = time.Now()
	}
	if err != nil { // a dead server refuses connections by itself, and a slow one may recover
		m.writerSeen = time.Now()
		return
	}
	if !state.primary || !state.synced {
		m.writerSeen = time.Now()
		m.Say(Verdict{})
		m.standBack(ctx, readOnly)
		m.reviveIfGivenUp(ctx)
		return
	}
	var writer string
	var term int64
	if m.db.QueryRowContext(ctx, "SELECT node, term FROM primetime.writer").Scan(&writer, &term) != nil {
		return
	}
	switch {
	case writer == m.self && resigned():
		m.handOver(forever, readOnly)
		return
	case writer == m.self && !readOnly:
	case !resigned() && (writer == m.self || !slices.Contains(state.members, writer) || m.writerIdle(ctx, writer)):
		// Terms follow the clock, so that they go on rising when the cluster restarts on older or other data.
		next := max(term+1, time.Now().UnixMilli())
		if !m.claim(ctx, term, next) {
			return
		}
		term = next
	default:
		m.Say(Verdict{Ready: true})
		m.standBack(ctx, readOnly)
		return
	}
	m.writerSeen = time.Now()
	m.Say(Verdict{Term: term, Ready: true})
	if m.members.Heartbeat && time.Since(m.beaten) > time.Second/2 {
		m.beaten = time.Now()
		_, _ = m.db.ExecContext(ctx, "UPDATE primetime.heartbeat SET at = ?", m.beaten.UnixMilli()) // a missed beat shows as lag
	}
}

// reviveIfGivenUp has systemd start the server afresh. After a failed join, or a write that it could not apply, it
// would stay up for ever outside the cluster.
func (m *monitor) reviveIfGivenUp(ctx context.Context) {
	if time.Since(m.connected) < patience/3 {
		return
	}
	if states, _ := system.States(ctx, nodeapi.DatabaseUnit); states[nodeapi.DatabaseUnit] == nodeapi.Running {
		log.Print("MariaDB has left the cluster for good, and is restarted")
		_ = kill(ctx) // a later look tries again
	}
	m.connected = time.Now()
}

// claim is needed even when the row names this node: it may be an old row, read while catching up.
func (m *monitor) claim(ctx context.Context, term, next int64) bool {
	result, err := m.db.ExecContext(ctx, "UPDATE primetime.writer SET node = ?, term = ? WHERE term = ?", m.self, next, term)
	if err != nil {
		return false
	}
	if won, _ := result.RowsAffected(); won == 0 {
		return false
	}
	log.Print("this node is the writer")
	_, err = m.db.ExecContext(ctx, "SET GLOBAL read_only = OFF")
	return err == nil
}

func (m *monitor) standBack(ctx context.Context, readOnly bool) {
	if readOnly {
		return
	}
	log.Print("this node has lost the writer's role")
	_, _ = endSessions(ctx, m.db, everySession) // the next look tries again, for as long as the server is writable
	_, _ = m.db.ExecContext(ctx, "SET GLOBAL read_only = ON")
	_, _ = endSessions(ctx, m.db, everySession)
}

// handOver has the proxies hold new connections, and gives the open ones time to end: first all by themselves,
// and then each between two transactions.
func (m *monitor) handOver(ctx context.Context, readOnly bool) {
	const unaided, longest = 2 * time.Second, 8 * time.Second
	m.Say(Verdict{Ready: true})
	for began := time.Now(); time.Since(began) < longest; {
		time.Sleep(lookEvery)
		ending := noSession
		if time.Since(began) > unaided {
			ending = idleSessions
		}
		if found, err := endSessions(ctx, m.db, ending); err != nil || found == 0 {
			break
		}
	}
	ctx, cancel := context.WithTimeout(ctx, verdictLife)
	defer cancel()
	m.standBack(ctx, readOnly)
	_, _ = m.db.ExecContext(ctx, "UPDATE primetime.writer SET node = '' WHERE node = ?", m.self) // the next look tries again
}

// writerIdle catches a writer that belongs to the cluster but cannot serve, as when its monitor has died.
func (m *monitor) writerIdle(ctx context.Context, writer string) bool {
	if time.Since(m.writerSeen) > patience/5 {
		ctx, cancel := context.WithTimeout(ctx, time.Second/2) // a dead writer must not hold up the next look
		defer cancel()
		if verdict, _ := ask(ctx, m.members.Addresses[writer], "", 0); verdict.Term > 0 {
			m.writerSeen = time.Now()
		}
	}
	return time.Since(m.writerSeen) > patience
}

// Resign returns once this node is not the writer.
func Resign(ctx context.Context, resigning bool) error {
	if !resigning {
		return os.RemoveAll(resignedFile)
	}
	if err := os.WriteFile(resignedFile, nil, 0o600); err != nil {
		return err
	}
	db := Root("")
	defer db.Close()
	return wait.Until(ctx, lookEvery, func() error {
		var writer string
		if db.QueryRowContext(ctx, "SELECT node FROM primetime.writer").Scan(&writer) == nil && writer == system.Hostname() {
			return errors.New("it is still the writer")
		}
		return nil // a server that cannot say is no writer either
	})
}
