// Package inspect measures what page views do to this node's database.
package inspect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/node/cache"
	"github.com/primetime-cli/primetime/internal/node/galera"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/sqldump"
)

type inspector struct {
	nodeapi.Inspection
	root *sql.Conn
	// app repeats the app's queries, with no more right than it has.
	app *sql.DB
}

// Run leaves the server's settings as it found them.
func Run(ctx context.Context, inspection nodeapi.Inspection) (found nodeapi.Inspected, err error) {
	db := galera.Root(inspection.Accounts.Database)
	defer db.Close()
	i := inspector{Inspection: inspection, app: galera.AsApp(inspection.Accounts)}
	defer i.app.Close()
	if i.root, err = db.Conn(context.WithoutCancel(ctx)); err != nil {
		return found, err
	}
	defer i.root.Close()
	if _, err := i.root.ExecContext(ctx, "SET wsrep_on = OFF, sql_log_bin = OFF, @userstat = @@userstat, @log = @@general_log, @output = @@log_output"); err != nil {
		return found, err
	}
	if err := i.set("SET GLOBAL userstat = ON"); err != nil {
		return found, err
	}
	defer func() {
		err = errors.Join(err, i.set("SET GLOBAL general_log = OFF", "TRUNCATE mysql.general_log", "SET GLOBAL userstat = @userstat, log_output = @output, general_log = @log"))
	}()
	for _, page := range inspection.Pages {
		writes, err := i.writes(ctx, page)
		if err != nil {
			return found, err
		}
		queries, err := i.queries(ctx, page)
		if err != nil {
			return found, err
		}
		found.Writes, found.Queries = append(found.Writes, writes...), append(found.Queries, queries...)
	}
	if found.Tables, err = i.tables(ctx); err == nil {
		found.Queues, err = i.queues(ctx)
	}
	return found, err
}

// set runs to its end, so that no deadline can leave the query log on.
func (i inspector) set(statements ...string) (err error) {
	for _, statement := range statements {
		_, failure := i.root.ExecContext(context.Background(), statement)
		err = errors.Join(err, failure)
	}
	return err
}

func (i inspector) view(ctx context.Context, page nodeapi.PageRequest, times int) error {
	for range times {
		if _, err := cache.Fetch(ctx, fmt.Sprintf("%s:%d", i.Web, nodeapi.CachePort), page); err != nil {
			return fmt.Errorf("GET %s: %w", page.Path, err)
		}
	}
	return nil
}

// each outlasts the operation's deadline for the same reason: a cancelled query would take the connection with it.
func (i inspector) each(query string, targets []any, visit func()) error {
	return sqldump.EachRow(context.Background(), i.root, query, targets, func() error {
		visit()
		return nil
	})
}

// changedDuring counts each table's changed rows.
func (i inspector) changedDuring(work func() error) (map[string]float64, error) {
	changed := map[string]float64{}
	count := func(sign float64) error {
		var table string
		var rows float64
		return i.each("SELECT table_name, rows_changed FROM information_schema.table_statistics WHERE table_schema = DATABASE()", []any{&table, &rows},
			func() { changed[table] += sign * rows })
	}
	return changed, errors.Join(count(-1), work(), count(1))
}

// writes takes off what a quiet spell of the same length changes. A table must show in every round, so that a job
// or a visitor who happens to write is not blamed on the page.
func (i inspector) writes(ctx context.Context, page nodeapi.PageRequest) (writes []nodeapi.PageWrite, err error) {
	const rounds = 3
	least := map[string]float64{}
	for round := 0; round == 0 || round < rounds && len(least) > 0; round++ {
		began := time.Now()
		viewed, err := i.changedDuring(func() error { return i.view(ctx, page, nodeapi.Views) })
		if err != nil {
			return nil, err
		}
		took := time.Since(began)
		anyway, err := i.changedDuring(func() error {
			time.Sleep(took)
			return nil
		})
		if err != nil {
			return nil, err
		}
		for table, rows := range viewed {
			if each := (rows - anyway[table]) / nodeapi.Views; round == 0 || each < least[table] {
				least[table] = each
			}
		}
		maps.DeleteFunc(least, func(_ string, each float64) bool { return each < 0.5 })
	}
	for _, table := range slices.Sorted(maps.Keys(least)) {
		writes = append(writes, nodeapi.PageWrite{Path: page.Path, Table: table, Rows: least[table]})
	}
	return writes, nil
}

var (
	reads = regexp.MustCompile(`(?i)^\(*(select|with)\b`)
	// acts matches the reads that lock, wait or count up, which must not be repeated.
	acts = regexp.MustCompile(`(?i)\b(for update|for share|share mode|get_lock|sleep|nextval|next value|into)\b`)
)

// queries logs what a few views ask, and times one of each kind. Only the query log sees connections that are open
// already, and it has no times of its own.
func (i inspector) queries(ctx context.Context, page nodeapi.PageRequest) (queries []nodeapi.PageQuery, err error) {
	const views, mostKinds = 3, 200
	err = i.set("SET GLOBAL general_log = OFF", "TRUNCATE mysql.general_log", "SET GLOBAL log_output = 'TABLE', general_log = ON")
	if err := errors.Join(err, i.view(ctx, page, views), i.set("SET GLOBAL general_log = OFF")); err != nil {
		return nil, err
	}
	var text string
	calls, samples := map[string]float64{}, map[string]string{}
	err = i.each(fmt.Sprintf(`SELECT argument FROM mysql.general_log WHERE command_type IN ('Query', 'Execute') AND user_host LIKE '%s[%%' LIMIT 100000`, nodeapi.AppAccount),
		[]any{&text}, func() {
			if shape := sqldump.Shape(text); reads.MatchString(shape) && !acts.MatchString(shape) && (calls[shape] > 0 || len(calls) < mostKinds) {
				calls[shape], samples[shape] = calls[shape]+1, text
			}
		})
	for shape, count := range calls {
		if count < views { // some view did without it
			continue
		}
		each := count / views
		rows, took := i.measure(ctx, samples[shape])
		queries = append(queries, nodeapi.PageQuery{Path: page.Path, Text: shape, Calls: each, Rows: int64(each * float64(rows)), Took: time.Duration(each * float64(took))})
	}
	return queries, err
}

// measure counts a query that fails or runs out of time for what it had cost by then. It takes the quicker of two
// runs, since a busy processor can delay any one.
func (i inspector) measure(ctx context.Context, query string) (rows int64, took time.Duration) {
	conn, err := i.app.Conn(ctx)
	if err != nil {
		return 0, 0
	}
	defer conn.Close()
	read := func() (count int64) {
		_ = conn.QueryRowContext(ctx, "SHOW SESSION STATUS LIKE 'Rows_read'").Scan(new(string), &count)
		return count
	}
	if _, err := conn.ExecContext(ctx, "SET tx_read_only = ON, max_statement_time = 2"); err != nil {
		return 0, 0
	}
	took = time.Hour
	for range 2 {
		before, began := read(), time.Now()
		_, _ = conn.ExecContext(ctx, query)
		took, rows = min(took, time.Since(began)), read()-before
	}
	return rows, took
}
