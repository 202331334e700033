// Package replica keeps a read-only copy of the main database, and says when it is fit to read from.
package replica

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/primetime-cli/primetime/internal/node/galera"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/sqldump"
)

const (
	builtFile = nodeapi.StateDir + "/replica.json"
	factsFile = "/run/primetime-replica.json"
	// positionGone is the writer's answer once it no longer has the log that the replica needs.
	positionGone = "1236"
)

// built says what the server holds. It is removed before each change, so that a copy left half made is made again.
type built struct {
	Build   string `json:"build"`
	Applied int    `json:"applied"` // of the pool's statements
}

type keeper struct {
	*galera.Beacon
	nodeapi.ReplicaConfig
	local, writer *sql.DB
	founded       atomic.Int64 // as the writer last gave it
	facts         nodeapi.ReplicaFacts
}

// Observe describes the node's copy, if it is a replica.
func Observe() nodeapi.ReplicaFacts {
	facts, _ := system.ReadJSON[nodeapi.ReplicaFacts](factsFile)
	return facts
}

// Run returns when ctx ends.
func Run(ctx context.Context) (err error) {
	k := &keeper{Beacon: galera.NewBeacon(galera.ReplicaHold), local: galera.Root("")}
	if k.ReplicaConfig, err = system.ReadJSON[nodeapi.ReplicaConfig](nodeapi.ReplicaFile); err != nil {
		return err
	}
	k.writer = k.source(nodeapi.MainDatabase).Open()
	go k.watchFounding(ctx)
	return k.Serve(ctx, k.Address, time.Second/4, k.look)
}

func (k *keeper) source(address string) sqldump.Login {
	return sqldump.Login{Network: "tcp", Address: address, User: nodeapi.ReplicaAccount, Password: k.Accounts.ReplicaPassword, Database: k.Accounts.Database}
}

const foundedQuery = "SELECT founded FROM primetime.setup"

// watchFounding runs beside the looks, because it waits whenever there is no writer.
func (k *keeper) watchFounding(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(time.Second / 2) {
		var founded int64
		if k.writer.QueryRowContext(ctx, foundedQuery).Scan(&founded) == nil {
			k.founded.Store(founded)
		}
	}
}

func (k *keeper) report(facts nodeapi.ReplicaFacts) {
	k.Say(galera.Verdict{Ready: facts.Problem == ""})
	if facts != k.facts && system.WriteJSON(factsFile, facts) == nil {
		k.facts = facts
		log.Print(cmp.Or(facts.Problem, "this replica is in its pool"))
	}
}

func (k *keeper) look(ctx context.Context) {
	if settings, err := system.ReadJSON[nodeapi.ReplicaConfig](nodeapi.ReplicaFile); err == nil {
		k.ReplicaConfig = settings
	}
	state, _ := system.ReadJSON[built](builtFile)
	var err error
	switch founded := k.founded.Load(); {
	case k.local.PingContext(ctx) != nil:
		k.report(nodeapi.ReplicaFacts{Problem: "MariaDB does not answer"})
	case founded == 0:
		k.report(nodeapi.ReplicaFacts{Problem: "waiting for the writer"})
	case state.Build != k.Build(founded):
		if !k.facts.Failing {
			k.report(nodeapi.ReplicaFacts{Problem: "copying the database"})
		}
		err = k.rebuild(ctx)
	default:
		err = k.follow(ctx, state)
	}
	if err != nil {
		k.report(nodeapi.ReplicaFacts{Problem: err.Error(), Failing: true})
		time.Sleep(time.Second)
	}
}

func (k *keeper) follow(ctx context.Context, state built) error {
	status, err := sqldump.FirstRow(ctx, k.local, "SHOW SLAVE STATUS")
	if err != nil {
		return err
	}
	if status == nil || status["Last_SQL_Errno"] != "0" || status["Last_IO_Errno"] == positionGone {
		return errors.Join(fmt.Errorf("it cannot go on, and copies the database again: %.300s", status["Last_SQL_Error"]+status["Last_IO_Error"]), os.Remove(builtFile))
	}
	if status["Slave_IO_Running"] == "No" { // a stopped SQL thread is someone's doing, and shows as lag
		if err := galera.Execute(ctx, galera.Statement{SQL: "START SLAVE IO_THREAD"}); err != nil {
			return err
		}
	}
	var beat int64
	if err := k.local.QueryRowContext(ctx, "SELECT at FROM primetime.heartbeat").Scan(&beat); err != nil {
		return err
	}
	facts := nodeapi.ReplicaFacts{}
	if state.Applied == len(k.SQL) {
		facts.Build = state.Build
	}
	if time.Since(time.UnixMilli(beat)) > k.MaxLag {
		facts.Problem = "more than " + k.MaxLag.String() + " behind the writer"
	} else if facts.Build == "" {
		return k.applyNext(ctx, state)
	}
	k.report(facts)
	return nil
}

// writing lets work change the copy, as a stand-in for the app, while the replica is out of its pool.
func (k *keeper) writing(ctx context.Context, work func(db *sql.DB) error) error {
	if err := errors.Join(os.RemoveAll(builtFile), galera.Execute(ctx, galera.Statement{SQL: "SET GLOBAL read_only = OFF, GLOBAL innodb_stats_auto_recalc = OFF"})); err != nil {
		return err
	}
	login := k.source(nodeapi.DatabaseAt(k.Address))
	login.User = nodeapi.AppAccount
	db := login.Open()
	defer db.Close()
	return errors.Join(work(db), galera.Execute(ctx, galera.Statement{SQL: "SET GLOBAL read_only = ON, GLOBAL innodb_stats_auto_recalc = ON"}, galera.Statement{SQL: "FLUSH ENGINE LOGS"}))
}

// applyNext is tried again after a failure, since the table may be one that a migration is about to make.
func (k *keeper) applyNext(ctx context.Context, state built) error {
	err := k.writing(ctx, func(db *sql.DB) error {
		if _, err := db.ExecContext(ctx, k.SQL[state.Applied]); err != nil {
			return fmt.Errorf("statement %d of its pool's sql fails: %w", state.Applied+1, err)
		}
		state.Applied++
		return nil
	})
	return errors.Join(err, system.WriteJSON(builtFile, state))
}

// rebuild copies the database from a member that is not the writer, and replicates from where that copy was.
func (k *keeper) rebuild(ctx context.Context) error {
	member := galera.Bystander(ctx, k.Members)
	if member == "" {
		return errors.New("no member of the cluster is synced")
	}
	source := k.source(nodeapi.DatabaseAt(member)).Open()
	defer source.Close()
	snapshot, err := sqldump.Take(ctx, source)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	var founded int64
	if err := snapshot.QueryRowContext(ctx, foundedQuery).Scan(&founded); err != nil {
		return err
	}
	position, err := positionOf(ctx, snapshot)
	if err != nil {
		return err
	}
	err = k.writing(ctx, func(db *sql.DB) error {
		err := galera.Execute(ctx, slices.Concat(
			[]galera.Statement{{SQL: "STOP SLAVE"}, {SQL: "RESET SLAVE ALL"}, {SQL: "DROP DATABASE IF EXISTS " + sqldump.Identifier(k.Accounts.Database)}},
			galera.AppStatements(k.Accounts.Database, k.Accounts.ReplicaPassword), // which the app does not know
			galera.HeartbeatStatements(), []galera.Statement{{SQL: "UPDATE primetime.heartbeat SET at = 0"}, galera.ReaderStatement(k.Accounts)})...)
		if err != nil {
			return err
		}
		return relay.Pipe(func(w io.Writer) error { return snapshot.Write(ctx, w) }, func(dump io.Reader) error {
			_, err := sqldump.Load(ctx, db, dump, galera.Pace(256))
			return err
		})
	})
	if err != nil {
		return err
	}
	// By way of the proxy, which leads to whichever member is the writer.
	err = galera.Execute(ctx, galera.Statement{SQL: "SET GLOBAL gtid_slave_pos = ?", Args: []any{position}},
		galera.Statement{SQL: `CHANGE MASTER TO master_host = '127.0.0.1', master_user = ?, master_password = ?, master_ssl = 0,
			master_use_gtid = slave_pos, do_domain_ids = (1), master_connect_retry = 1`, Args: []any{nodeapi.ReplicaAccount, k.Accounts.ReplicaPassword}},
		galera.Statement{SQL: "FLUSH ENGINE LOGS"}, galera.Statement{SQL: "START SLAVE"})
	if err != nil {
		return err
	}
	return system.WriteJSON(builtFile, built{Build: k.Build(founded)})
}

func positionOf(ctx context.Context, snapshot *sqldump.Snapshot) (string, error) {
	var name, value string
	place := map[string]string{}
	err := sqldump.EachRow(ctx, snapshot, "SHOW SESSION STATUS LIKE 'Binlog_snapshot_%'", []any{&name, &value}, func() error {
		place[strings.ToLower(name)] = value
		return nil
	})
	var position sql.NullString
	if err == nil {
		err = snapshot.QueryRowContext(ctx, "SELECT BINLOG_GTID_POS(?, ?)", place["binlog_snapshot_file"], place["binlog_snapshot_position"]).Scan(&position)
	}
	if err == nil && position.String == "" {
		err = errors.New("the cluster has logged nothing to replicate from yet")
	}
	return position.String, err
}
