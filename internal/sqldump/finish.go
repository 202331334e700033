package sqldump

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// finish makes the tables fit for Galera, and then checks them.
func (l *loader) finish(ctx context.Context, db *sql.DB) (report nodeapi.LoadReport, err error) {
	tables, err := listTables(ctx, db)
	if err != nil {
		return report, err
	}
	tables = slices.DeleteFunc(tables, func(t table) bool { return !t.holdsRows() })
	if len(tables) == 0 && !l.fromTool {
		return report, errors.New("it creates no table; give a dump that mysqldump, mariadb-dump or phpMyAdmin wrote")
	}
	tallies := map[string]*tally{}
	for name, sum := range l.tallies { // whose names are in the dump's own character set
		err = errors.Join(err, db.QueryRowContext(ctx, fmt.Sprintf("SELECT CONVERT(%s USING %s)", appendBytes(nil, []byte(name)), sum.charset)).Scan(&name))
		tallies[name] = sum
	}
	if err != nil {
		return report, err
	}
	l.broadcast(execution(0, "SET NAMES utf8mb4"))
	l.convertEngines(ctx, db, tables)
	if l.scripted {
		l.notes.add("the dump changes rows as well as listing them, so they were not compared with it")
	}
	for _, t := range tables {
		sum := tallies[t.name]
		if sum == nil {
			continue
		}
		report.Rows += sum.rows
		l.send(l.idlest(), job{weight: sum.rows / 1000, run: func(ctx context.Context, conn *sql.Conn) error {
			// Without statistics, the app's first queries would choose the wrong indexes.
			if _, err := conn.ExecContext(ctx, "ANALYZE TABLE "+Identifier(t.name)); err != nil || l.scripted {
				return err
			}
			return sum.verify(ctx, conn, t, l.fromTool)
		}})
	}
	if l.broadcast(execution(0, "COMMIT")); !l.collated {
		l.followTables(tables)
	}
	if l.drain(); l.err() != nil {
		return report, l.err()
	}
	err = review(ctx, db, tables, &l.notes)
	report.Tables, report.Notes = len(tables), l.notes
	return report, err
}

func (l *loader) convertEngines(ctx context.Context, db *sql.DB, tables []table) {
	var converted []string
	for _, t := range tables {
		if !slices.Contains([]string{"MyISAM", "Aria", "MEMORY"}, t.engine) {
			continue
		}
		if _, err := db.ExecContext(ctx, "SET STATEMENT sql_mode = '"+rowsMode+"' FOR ALTER TABLE "+Identifier(t.name)+" ENGINE = InnoDB, ROW_FORMAT = DYNAMIC"); err != nil {
			l.notes.add("table %s stays %s, which can lose rows in a crash and stalls the cluster on every write: %v", t.name, t.engine, err)
		} else {
			converted = append(converted, t.name+" ("+t.engine+")")
		}
	}
	if len(converted) > 0 {
		l.notes.add("Galera is safe only with InnoDB, so these tables now use it: %s", listed(converted))
	}
}

// followTables gives later tables the collation that most have now, so that they can be joined to them.
func (l *loader) followTables(tables []table) {
	counts, commonest := map[string]int{}, ""
	for _, t := range tables {
		if counts[t.collation]++; counts[t.collation] > counts[commonest] && strings.HasPrefix(t.collation, "utf8mb4_") {
			commonest = t.collation
		}
	}
	if commonest != "" {
		l.alone(execution(0, "ALTER DATABASE COLLATE "+commonest))
	}
}
