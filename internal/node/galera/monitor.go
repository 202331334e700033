package galera

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

const (
	lookEvery = 200 * time.Millisecond
	// verdictLife is how long the monitor vouches for a server that has stopped answering it.
	verdictLife = 4 * time.Second
	// patience is how long a writer that is still a member may go without taking writes.
	patience = 15 * time.Second
)

// monitor decides whether this node is the one writer, and tells the web nodes' proxies.
//
// The writer is a row in the cluster itself. A node takes the role by updating that row, so Galera's
// certification picks one winner and a minority can pick none. Every other node stays read-only.
type monitor struct {
	db          *sql.DB
	self        string
	members     map[string]string
	writesUntil atomic.Int64 // Unix nanoseconds
	term        atomic.Int64
	writerSeen  time.Time
}

// Monitor runs until ctx ends.
func Monitor(ctx context.Context) error {
	settings, err := system.ReadJSON[nodeapi.Members](nodeapi.MembersFile)
	if err != nil {
		return err
	}
	m := &monitor{db: open(serverSocket), self: system.Hostname(), members: settings.Addresses, writerSeen: time.Now()}
	go func() {
		for ctx.Err() == nil {
			m.look(ctx)
			time.Sleep(lookEvery)
		}
	}()
	server := &http.Server{Addr: fmt.Sprintf("%s:%d", m.members[m.self], nodeapi.MonitorPort), ReadHeaderTimeout: 5 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if time.Now().UnixNano() < m.writesUntil.Load() {
			w.Header().Set(termHeader, fmt.Sprint(m.term.Load()))
		}
	})}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ListenAndServe(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (m *monitor) look(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, verdictLife)
	defer cancel()
	state, err := readStatus(ctx, m.db)
	var readOnly bool
	if err == nil {
		err = m.db.QueryRowContext(ctx, "SELECT @@read_only").Scan(&readOnly)
	}
	if err != nil { // a dead server refuses connections by itself, and a slow one may recover
		m.writerSeen = time.Now()
		return
	}
	if !state.primary || !state.synced {
		m.writerSeen = time.Now()
		m.standBack(ctx, readOnly)
		return
	}
	var writer string
	var term int64
	if m.db.QueryRowContext(ctx, "SELECT node, term FROM primetime.writer").Scan(&writer, &term) != nil {
		return
	}
	switch {
	case writer == m.self && !readOnly:
	case writer == m.self || !slices.Contains(state.members, writer) || m.writerIdle(ctx, writer):
		if !m.claim(ctx, term) {
			return
		}
		term++
	default:
		m.standBack(ctx, readOnly)
		return
	}
	m.writerSeen = time.Now()
	m.term.Store(term)
	m.writesUntil.Store(time.Now().Add(verdictLife).UnixNano())
}

// claim is needed even when the row names this node: it may be an old row, read while catching up.
func (m *monitor) claim(ctx context.Context, term int64) bool {
	result, err := m.db.ExecContext(ctx, "UPDATE primetime.writer SET node = ?, term = term + 1 WHERE term = ?", m.self, term)
	if err != nil {
		return false
	}
	if won, _ := result.RowsAffected(); won == 0 {
		return false
	}
	log.Printf("this node is the writer, for term %d", term+1)
	_, err = m.db.ExecContext(ctx, "SET GLOBAL read_only = OFF")
	return err == nil
}

func (m *monitor) standBack(ctx context.Context, readOnly bool) {
	m.writesUntil.Store(0)
	if readOnly {
		return
	}
	log.Print("this node has lost the writer's role")
	_, _ = endSessions(ctx, m.db) // the next look tries again, for as long as the server is writable
	_, _ = m.db.ExecContext(ctx, "SET GLOBAL read_only = ON")
	_, _ = endSessions(ctx, m.db)
}

// writerIdle catches a writer that belongs to the cluster but cannot serve, as during a state transfer.
func (m *monitor) writerIdle(ctx context.Context, writer string) bool {
	if time.Since(m.writerSeen) > patience/5 && termOf(ctx, m.members[writer]) > 0 {
		m.writerSeen = time.Now()
	}
	return time.Since(m.writerSeen) > patience
}
