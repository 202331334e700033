package sqldump

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// Querier is a pool or one connection.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// EachRow scans every row of a query into the same targets, and calls visit after each.
func EachRow(ctx context.Context, db Querier, query string, targets []any, visit func() error) error {
	rows, err := db.QueryContext(ctx, query)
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

// FirstRow returns the answer to a SHOW by column, since servers differ in their columns. It is nil for no row.
func FirstRow(ctx context.Context, db Querier, query string) (map[string]string, error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, _ := rows.Columns() // it fails only once they are closed
	if !rows.Next() {
		return nil, rows.Err()
	}
	values, targets := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	err = rows.Scan(targets...)
	row := map[string]string{}
	for i, name := range names {
		row[name] = values[i].String
	}
	return row, err
}

type column struct {
	name, kind, charset              string
	generated, invisible, zeroFilled bool
	period                           bool // the start or end of a versioned row
	width                            int64
}

func (c column) isBinary() bool {
	return strings.HasSuffix(c.kind, "binary") || strings.HasSuffix(c.kind, "blob") || c.kind == "vector" ||
		strings.HasPrefix(c.kind, "geom") || strings.HasSuffix(c.kind, "point") || strings.HasSuffix(c.kind, "linestring") || strings.HasSuffix(c.kind, "polygon")
}

// exact is the column's value with nothing lost: the server prints a FLOAT with six digits only.
func (c column) exact() string {
	if c.kind == "float" {
		return Identifier(c.name) + " + 0e0"
	}
	return Identifier(c.name)
}

// tableKind is information_schema's word.
type tableKind string

const (
	viewKind      tableKind = "VIEW"
	sequenceKind  tableKind = "SEQUENCE"
	versionedKind tableKind = "SYSTEM VERSIONED"
)

type table struct {
	name, engine, collation string
	kind                    tableKind
	columns                 []column
}

func (t table) holdsRows() bool { return t.kind != viewKind && t.kind != sequenceKind }

func (t table) stored() []column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return c.generated })
}

func (t table) periodColumns() (names []string) {
	for _, c := range t.columns {
		if c.period {
			names = append(names, c.name)
		}
	}
	if names == nil {
		return []string{"row_start", "row_end"}
	}
	return names
}

func (t table) everyRow() string {
	if t.kind == versionedKind {
		return Identifier(t.name) + " FOR SYSTEM_TIME ALL"
	}
	return Identifier(t.name)
}

// listTables describes the connection's database, in order of name.
func listTables(ctx context.Context, db Querier) (tables []table, err error) {
	var t table
	var c column
	columns := map[string][]column{}
	err = EachRow(ctx, db, `SELECT table_name, column_name, data_type, IFNULL(character_set_name, ''), IFNULL(generation_expression, '') <> '',
		extra LIKE '%INVISIBLE%', column_type LIKE '%zerofill', IFNULL(generation_expression, '') IN ('ROW START', 'ROW END'), IFNULL(character_maximum_length, 0)
		FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY ordinal_position`,
		[]any{&t.name, &c.name, &c.kind, &c.charset, &c.generated, &c.invisible, &c.zeroFilled, &c.period, &c.width}, func() error {
			columns[t.name] = append(columns[t.name], c)
			return nil
		})
	if err != nil {
		return nil, err
	}
	err = EachRow(ctx, db, `SELECT table_name, table_type, IFNULL(engine, ''), IFNULL(table_collation, '') FROM information_schema.tables WHERE table_schema = DATABASE()`,
		[]any{&t.name, &t.kind, &t.engine, &t.collation}, func() error {
			t.columns = columns[t.name]
			tables = append(tables, t)
			return nil
		})
	slices.SortFunc(tables, func(a, b table) int { return strings.Compare(a.name, b.name) })
	return tables, err
}

// program is a routine, trigger or event.
type program struct{ kind, name string }

// listPrograms keeps triggers in the order in which they fire.
func listPrograms(ctx context.Context, db Querier) (programs []program, err error) {
	var p program
	for _, query := range []string{
		"SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = DATABASE() ORDER BY 1, 2",
		"SELECT 'TRIGGER', trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE() ORDER BY action_order, 2",
		"SELECT 'EVENT', event_name FROM information_schema.events WHERE event_schema = DATABASE() ORDER BY 2",
	} {
		err := EachRow(ctx, db, query, []any{&p.kind, &p.name}, func() error {
			programs = append(programs, p)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return programs, nil
}

// checksum works from the values, not from a dump, so it sees whatever a dump and a load between them alter.
func checksum(ctx context.Context, db Querier, t table) (sum nodeapi.TableSum, err error) {
	values := []string{"''"}
	for _, c := range t.stored() {
		values = append(values, "IFNULL(MD5(CONCAT("+c.exact()+")), '-')")
	}
	query := fmt.Sprintf("SELECT COUNT(*), IFNULL(SUM(CAST(CONV(LEFT(MD5(CONCAT(%s)), 16), 16, 10) AS UNSIGNED)), 0) FROM %s", strings.Join(values, ", "), Identifier(t.name))
	if err := EachRow(ctx, db, query, []any{&sum.Rows, &sum.Checksum}, func() error { return nil }); err != nil {
		return sum, fmt.Errorf("checksum %s: %w", t.name, err)
	}
	return sum, nil
}

func objectsOf(tables []table, programs []program) (objects []string) {
	for _, t := range tables {
		if !t.holdsRows() {
			objects = append(objects, strings.ToLower(string(t.kind))+" "+t.name)
		}
	}
	for _, p := range programs {
		objects = append(objects, strings.ToLower(p.kind)+" "+p.name)
	}
	slices.Sort(objects)
	return objects
}

// Checksums sums up the pool's database.
func Checksums(ctx context.Context, db Querier) (nodeapi.Contents, error) {
	contents := nodeapi.Contents{Tables: map[string]nodeapi.TableSum{}}
	tables, err := listTables(ctx, db)
	if err != nil {
		return contents, err
	}
	for _, t := range tables {
		if t.holdsRows() {
			if contents.Tables[t.name], err = checksum(ctx, db, t); err != nil {
				return contents, err
			}
		}
	}
	programs, err := listPrograms(ctx, db)
	contents.Objects = objectsOf(tables, programs)
	return contents, err
}
