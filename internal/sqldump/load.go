package sqldump

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// Pace says how much of a machine a load may use.
type Pace struct {
	Connections int
	ReadAhead   int64 // bytes
}

// loader feeds a dump to an empty database.
type loader struct {
	*lanes
	scanner *scanner
	notes   notes

	fromTool   bool     // a known tool wrote it, so its tables can load side by side
	unfinished string   // what must still come, if the dump is whole
	database   string   // its own name for the database
	oldNames   []string // that, and the one in its header
	collated   bool     // it gives the database's collation
	scripted   bool     // it changes rows in other ways than by listing them

	tallies map[string]*tally
	laneOf  map[string]*lane
	open    string // the table whose rows are not committed yet
}

// Load runs a dump, which may be compressed, in the pool's empty database, and proves that every row arrived as it
// was written. The pool's user should have rights to that database alone.
func Load(ctx context.Context, db *sql.DB, dump io.Reader, pace Pace) (report nodeapi.LoadReport, err error) {
	if dump, err = decompressed(dump); err != nil {
		return report, err
	}
	l := &loader{tallies: map[string]*tally{}, laneOf: map[string]*lane{}}
	l.scanner = newScanner(dump, l.remark)
	if l.lanes, err = openLanes(ctx, db, pace.Connections, pace.ReadAhead); err != nil {
		return report, err
	}
	defer l.close()
	// With both checks off, InnoDB builds an empty table's indexes by sorting, and still refuses duplicates.
	// A character set named alone must mean what it did on older servers.
	l.broadcast(execution(0, "SET NAMES utf8mb4, autocommit = 0, unique_checks = 0, foreign_key_checks = 0, character_set_collations = '', innodb_strict_mode = 0"))
	for l.err() == nil {
		next, err := l.scanner.next()
		if errors.Is(err, errEnd) {
			break
		} else if err == nil {
			err = l.run(next)
		}
		if err != nil {
			return report, atLine(next.line, err)
		}
	}
	if l.settle(); l.err() != nil {
		return report, withRemedy(l.err())
	} else if l.unfinished != "" {
		return report, fmt.Errorf("it was cut short, for it lacks %s; dump it again", l.unfinished)
	}
	return l.finish(ctx, db)
}

var (
	toolHeader = regexp.MustCompile(`^-- (MySQL dump|MariaDB dump|Primetime dump|phpMyAdmin SQL Dump)`)
	nameHeader = regexp.MustCompile("^-- (?:Host: .*)?Database: `?([^`\r\n]+)")
)

const (
	lacksTrailer = "the closing line " + trailer
	lacksCommit  = "the COMMIT that ends its transaction"
	lacksRestore = "the SET statements that close it"
)

func (l *loader) remark(text []byte) {
	switch tool := toolHeader.FindSubmatch(text); {
	case tool != nil && l.unfinished == "":
		if l.fromTool = len(l.laneOf) == 0 || l.fromTool; tool[1][0] != 'p' {
			l.unfinished = lacksTrailer
		}
	case bytes.HasPrefix(text, []byte(trailer)):
		l.unfinished = ""
	case bytes.HasPrefix(text, []byte("-- PostgreSQL database dump")):
		l.stop(errors.New("it is PostgreSQL's, and the fleet runs MariaDB; keep your server with database.external"))
	case nameHeader.Match(text):
		l.oldNames = append(l.oldNames, string(nameHeader.FindSubmatch(text)[1]))
	}
}

func (l *loader) await(lacking string) {
	if l.unfinished == "" {
		l.unfinished = lacking
	}
}

func (l *loader) arrived(lacking string) {
	if l.unfinished == lacking {
		l.unfinished = ""
	}
}

func (l *loader) run(s statement) error {
	lex := lexer{rest: s.text, escapes: l.scanner.escapes, unwrap: true}
	if rest := lex; rest.next().is("INSERT", "REPLACE") {
		l.insert(s, rest)
		return nil
	}
	ts := lex.all()
	for _, name := range l.oldNames {
		ts = unqualified(ts, name)
	}
	switch first, second := ts.at(0), ts.at(1); {
	case len(ts) == 0, first.is("LOCK", "UNLOCK"), first.is("ALTER") && ts.at(len(ts)-1).is("KEYS"):
	case first.is("BEGIN") || ts.startsWith("START", "TRANSACTION"):
		l.await(lacksCommit)
	case first.is("COMMIT"):
		l.arrived(lacksCommit)
	case first.is("ROLLBACK"):
		return errors.New("a ROLLBACK cannot be part of a dump; remove it with what it undoes")
	case first.is("SET") && !second.is("STATEMENT"):
		l.set(s.line, ts)
	case first.is("USE") || first.is("CREATE", "ALTER", "DROP") && second.is("DATABASE", "SCHEMA"):
		return l.aboutDatabase(s.line, ts)
	case first.is("GRANT", "REVOKE", "FLUSH", "CHANGE") || !first.is("UPDATE", "TRUNCATE", "DELETE") && second.is("USER", "ROLE", "SLAVE", "REPLICA"):
		l.notes.add("statements about logins and replication are skipped; the app gets its own login")
	case first.is("CREATE", "ALTER", "DROP") && second.is("TABLE"):
		l.define(s.line, ts)
	default:
		l.scripted = l.scripted || first.is("SET", "UPDATE", "DELETE", "TRUNCATE", "CALL", "RENAME", "EXECUTE")
		l.alone(execution(s.line, withoutDefiner(ts).String()))
	}
	return nil
}

func (l *loader) set(line int, ts tokens) {
	switch {
	case ts.has("GTID_PURGED") || ts.has("gtid_slave_pos"):
		l.notes.add("the old server's GTID position is skipped; nothing replicates from it")
	case ts.has("SQL_LOG_BIN") || ts.has("GLOBAL") || ts.has("AUTOCOMMIT") || ts.has("innodb_stats_auto_recalc"):
	default:
		if ts.has("OLD_CHARACTER_SET_CLIENT", "=") && l.unfinished != lacksTrailer {
			l.unfinished = lacksRestore
		} else if ts.has("=", "@", "OLD_CHARACTER_SET_CLIENT") {
			l.arrived(lacksRestore)
		}
		if ts.has("sql_mode", "=") {
			l.scanner.escapes = !strings.Contains(strings.ToUpper(ts.String()), "NO_BACKSLASH_ESCAPES")
		}
		l.broadcast(execution(line, ts.String()))
	}
}

// aboutDatabase keeps a database's character set, and drops its name: the app's has another.
func (l *loader) aboutDatabase(line int, ts tokens) error {
	options := ts[min(len(ts), 2):].without(0, "IF", "NOT", "EXISTS").without(0, "IF", "EXISTS")
	if ts[0].is("USE") {
		options = ts[1:]
	}
	if first := options.at(0); len(options) > 0 && !first.is("CHARACTER", "DEFAULT", "COLLATE") {
		if l.database != "" && l.database != first.name() {
			return fmt.Errorf("it holds more than one database, %s and %s; dump the app's alone", l.database, first.name())
		}
		if l.database, options = first.name(), options[1:]; !slices.Contains(l.oldNames, l.database) {
			l.oldNames = append(l.oldNames, l.database)
		}
	}
	if len(options) > 0 {
		l.collated = true
		l.alone(execution(line, "ALTER DATABASE "+options.String()))
	}
	return nil
}

func (l *loader) define(line int, ts tokens) {
	after := ts[2:].without(0, "IF", "NOT", "EXISTS").without(0, "IF", "EXISTS")
	name := after.at(0).name()
	if ts[0].is("CREATE") {
		ts = forMariaDB(ts, name, &l.notes)
	} else if ts[0].is("DROP") {
		delete(l.tallies, name)
	} else if ts.has("DROP") || ts.has("CHANGE") || ts.has("RENAME") || ts.has("COLUMN") {
		l.scripted = true
	}
	l.scripted = l.scripted || ts.has("SELECT")
	if j := execution(line, ts.String()); after.at(1).is(",", ".", "LIKE") || ts.has("SELECT") || ts[0].is("ALTER") && ts.has("REFERENCES") {
		l.alone(j)
	} else {
		l.commit()
		l.send(l.lane(name), j)
	}
}

func (l *loader) lane(table string) *lane {
	if !l.fromTool {
		l.laneOf[table] = l.all[0]
	} else if l.laneOf[table] == nil {
		l.laneOf[table] = l.idlest()
	}
	return l.laneOf[table]
}

func (l *loader) commit() {
	if name := l.open; name != "" {
		l.open = ""
		l.sendRows(name, execution(0, "COMMIT"))
	}
}

// sendRows names the table in a failure. A sorted index shows a duplicate only as a failed commit.
func (l *loader) sendRows(table string, j job) {
	const duringCommit = 1180
	l.send(l.lane(table), job{j.line, j.weight, func(ctx context.Context, conn *sql.Conn) error {
		err := j.run(ctx, conn)
		if failure, ok := errors.AsType[*mysql.MySQLError](err); ok && failure.Number == duringCommit {
			return fmt.Errorf("table %s has rows with the same unique key, or the node's disk is full (%w)", table, err)
		} else if err != nil {
			return fmt.Errorf("table %s: %w", table, err)
		}
		return nil
	}})
}

func (l *loader) settle() {
	l.commit()
	l.drain()
}

// alone runs a statement that may touch any table.
func (l *loader) alone(j job) {
	l.settle()
	l.send(l.all[0], j)
	l.send(l.all[0], execution(j.line, "COMMIT"))
	l.drain()
}

func (l *loader) insert(s statement, rest lexer) {
	target := rest.next()
	for target.is("IGNORE", "DELAYED", "LOW_PRIORITY", "HIGH_PRIORITY", "INTO") {
		target = rest.next()
	}
	var columns []string
	next := rest.next()
	if next.is("(") {
		for ; !next.is(")", ""); next = rest.next() {
			if !next.is("(", ",") {
				columns = append(columns, next.name())
			}
		}
		next = rest.next()
	}
	if !next.is("VALUES", "VALUE") {
		l.scripted = true
		l.alone(execution(s.line, string(s.text)))
		return
	}
	name := target.name()
	if l.open != name {
		l.commit()
		l.open = name
	}
	t := l.tallies[name]
	if t == nil {
		t = &tally{}
		l.tallies[name] = t
		l.send(l.lane(name), job{line: s.line, run: func(ctx context.Context, conn *sql.Conn) error {
			return conn.QueryRowContext(ctx, "SELECT @@character_set_client, @@time_zone").Scan(&t.charset, &t.zone)
		}})
	}
	l.scripted = !t.add(columns, rest) || l.scripted
	l.sendRows(name, execution(s.line, string(s.text)))
}

func withRemedy(err error) error {
	remedies := map[uint16]string{
		1064: "give a dump that mysqldump, mariadb-dump or phpMyAdmin wrote, with no --compatible, or mend that line",
		1142: "the app may use its own database only, so remove or mend that statement",
		1305: "dump again with --routines",
		1906: "dump again without --compact",
	}
	if failure, ok := errors.AsType[*mysql.MySQLError](err); ok && remedies[failure.Number] != "" {
		return fmt.Errorf("%w; %s", err, remedies[failure.Number])
	}
	return err
}
