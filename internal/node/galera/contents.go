package galera

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

type column struct {
	name, kind string
	generated  bool
}

// exact is the column's value with nothing lost: the server prints a FLOAT with six digits only.
func (c column) exact() string {
	if c.kind == "float" {
		return "CAST(" + identifier(c.name) + " AS DOUBLE)"
	}
	return identifier(c.name)
}

type table struct {
	database, name string
	columns        []column // the stored ones
}

func (t table) String() string { return identifier(t.database) + "." + identifier(t.name) }

func listTables(ctx context.Context, db *sql.DB, database string) (tables []table, err error) {
	var name string
	err = eachRow(ctx, db, `SELECT table_name FROM information_schema.tables
		WHERE table_schema = ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY BINARY table_name`,
		[]any{database}, []any{&name}, func() error {
			t, c := table{database: database, name: name}, column{}
			err := eachRow(ctx, db, `SELECT column_name, data_type, is_generated = 'ALWAYS' FROM information_schema.columns
				WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`,
				[]any{database, name}, []any{&c.name, &c.kind, &c.generated}, func() error {
					if !c.generated {
						t.columns = append(t.columns, c)
					}
					return nil
				})
			tables = append(tables, t)
			return err
		})
	return tables, err
}

// Checksums sums up a database on this node.
func Checksums(ctx context.Context, database string) (nodeapi.Contents, error) {
	return checksums(ctx, serverSocket, database)
}

// checksums works from the values, not from the dump, so it sees whatever a dump and a load between them alter.
func checksums(ctx context.Context, socket, database string) (nodeapi.Contents, error) {
	db := open(socket)
	defer db.Close()
	contents := nodeapi.Contents{Tables: map[string]nodeapi.TableSum{}}
	tables, err := listTables(ctx, db, database)
	if err != nil {
		return contents, err
	}
	for _, t := range tables {
		values := []string{"''"}
		for _, c := range t.columns {
			values = append(values, "IFNULL(MD5(CONCAT("+c.exact()+")), '-')")
		}
		var sum nodeapi.TableSum
		query := fmt.Sprintf("SELECT COUNT(*), IFNULL(SUM(CAST(CONV(LEFT(MD5(CONCAT(%s)), 16), 16, 10) AS UNSIGNED)), 0) FROM %s", strings.Join(values, ", "), t)
		if err := db.QueryRowContext(ctx, query).Scan(&sum.Rows, &sum.Checksum); err != nil {
			return contents, fmt.Errorf("checksum %s: %w", t, err)
		}
		contents.Tables[t.name] = sum
	}
	var kind, name string
	err = eachRow(ctx, db, `SELECT table_type, table_name FROM information_schema.tables WHERE table_schema = ? AND table_type IN ('VIEW', 'SEQUENCE')
		UNION ALL SELECT 'TRIGGER', trigger_name FROM information_schema.triggers WHERE trigger_schema = ?
		UNION ALL SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = ?
		UNION ALL SELECT 'EVENT', event_name FROM information_schema.events WHERE event_schema = ?`,
		slices.Repeat([]any{database}, 4), []any{&kind, &name}, func() error {
			contents.Objects = append(contents.Objects, strings.ToLower(kind)+" "+name)
			return nil
		})
	slices.Sort(contents.Objects)
	return contents, err
}
