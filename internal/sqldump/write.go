package sqldump

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// Snapshot is a database as it was at one moment. Taking one locks nothing.
type Snapshot struct {
	*sql.Conn
	// Summed has Write fill in Contents.
	Summed   bool
	Contents nodeapi.Contents

	notes notes
	// portable has Write suit MySQL 8 and older MariaDB, where it would otherwise keep every definition exact.
	portable bool
	database string
	output   *bufio.Writer
}

// Take starts a snapshot of the pool's database. Close the pool after it: the connection is not fit for other use.
func Take(ctx context.Context, db *sql.DB) (*Snapshot, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	for _, query := range []string{
		// Results as stored, which no conversion between character sets can alter.
		"SET NAMES utf8mb4, character_set_results = binary, time_zone = '+00:00', sql_mode = '', sql_quote_show_create = 1, net_write_timeout = 3600",
		"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT",
	} {
		if _, err := conn.ExecContext(ctx, query); err != nil {
			conn.Close()
			return nil, err
		}
	}
	return &Snapshot{Conn: conn, Contents: nodeapi.Contents{Tables: map[string]nodeapi.TableSum{}}}, nil
}

// Dump takes a snapshot and writes it. It returns the notes that close the dump.
func Dump(ctx context.Context, db *sql.DB, portable bool, w io.Writer) ([]string, error) {
	snapshot, err := Take(ctx, db)
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	snapshot.portable = portable
	err = snapshot.Write(ctx, w)
	return snapshot.notes, err
}

// NotePrefix starts each of the comments that close a dump, and say what in it needs care.
const NotePrefix = "-- Note: "

const (
	ownHeader = "-- Primetime dump"
	trailer   = "-- Dump completed"
	rowsMode  = "NO_AUTO_VALUE_ON_ZERO"
)

// Write dumps the snapshot. Unlike mysqldump, it keeps every digit of a FLOAT.
func (s *Snapshot) Write(ctx context.Context, w io.Writer) error {
	s.output = bufio.NewWriterSize(w, 256<<10)
	tables, err := listTables(ctx, s)
	if err != nil {
		return err
	}
	programs, err := listPrograms(ctx, s)
	if err != nil {
		return err
	}
	var charset, collation string
	if err := s.QueryRowContext(ctx, "SELECT DATABASE(), @@character_set_database, @@collation_database").Scan(&s.database, &charset, &collation); err != nil {
		return err
	}
	fmt.Fprintf(s.output, "%s\nSET NAMES utf8mb4;\nSET time_zone = '+00:00', foreign_key_checks = 0, sql_mode = '%s';\n%s;\n",
		ownHeader, rowsMode, s.definition("ALTER DATABASE CHARACTER SET "+charset+" COLLATE "+collation, ""))
	// Views may call functions, and triggers must not fire as the rows load.
	isRoutine := func(p program) bool { return p.kind != "TRIGGER" && p.kind != "EVENT" }
	var steps []func() error
	for _, t := range tables {
		if t.kind == sequenceKind {
			steps = slices.Insert(steps, 0, func() error { return s.writeSequence(ctx, t) })
		} else {
			steps = append(steps, func() error { return s.writeTable(ctx, t) })
		}
	}
	for _, p := range programs {
		if isRoutine(p) {
			steps = append(steps, func() error { return s.writeProgram(ctx, p) })
		}
	}
	for _, t := range tables {
		if t.kind == viewKind {
			steps = append(steps, func() error { return s.writeView(ctx, t) })
		}
	}
	for _, p := range programs {
		if !isRoutine(p) {
			steps = append(steps, func() error { return s.writeProgram(ctx, p) })
		}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	s.Contents.Objects = objectsOf(tables, programs)
	for _, note := range s.notes {
		fmt.Fprintf(s.output, "\n%s%s", NotePrefix, strings.Join(strings.Fields(note), " "))
	}
	fmt.Fprintf(s.output, "\n%s\n", trailer)
	return s.output.Flush()
}

func (s *Snapshot) definition(create, table string) string {
	ts := unqualified(withoutDefiner((&lexer{rest: []byte(create), escapes: true}).all()), s.database)
	if s.portable && table != "" {
		ts = portableTable(ts, table, &s.notes)
	}
	if s.portable {
		ts = portableCollations(ts, &s.notes)
	}
	return ts.String()
}

func (s *Snapshot) show(ctx context.Context, kind, name string) (create string, row map[string]string, err error) {
	if row, err = FirstRow(ctx, s, "SHOW CREATE "+kind+" "+Identifier(name)); err != nil {
		return "", nil, fmt.Errorf("%s %s: %w", strings.ToLower(kind), name, err)
	}
	for label, value := range row {
		if strings.HasPrefix(label, "Create ") || label == "SQL Original Statement" {
			create = value
		}
	}
	if create == "" {
		return "", nil, fmt.Errorf("this user may not read the definition of %s %s; use its owner's login, or root's", strings.ToLower(kind), name)
	}
	return create, row, nil
}

func (s *Snapshot) writeSequence(ctx context.Context, t table) error {
	create, _, err := s.show(ctx, "SEQUENCE", t.name)
	if err != nil {
		return err
	}
	if s.portable {
		s.notes.add("%s is a sequence, which MySQL cannot load", t.name)
	}
	var next string
	err = s.QueryRowContext(ctx, "SELECT next_not_cached_value FROM "+Identifier(t.name)).Scan(&next)
	fmt.Fprintf(s.output, "\n%s;\nDO SETVAL(%s, %s, 0);\n", create, Identifier(t.name), next)
	return err
}

func (s *Snapshot) writeTable(ctx context.Context, t table) error {
	if t.kind == viewKind { // a placeholder, so that views of views load in any order
		columns := []string{}
		for _, c := range t.columns {
			columns = append(columns, "1 AS "+Identifier(c.name))
		}
		if len(columns) == 0 {
			return nil
		}
		_, err := fmt.Fprintf(s.output, "\nCREATE OR REPLACE VIEW %s AS SELECT %s;\n", Identifier(t.name), strings.Join(columns, ", "))
		return err
	}
	create, _, err := s.show(ctx, "TABLE", t.name)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.output, "\nDROP TABLE IF EXISTS %s;\n%s;\n", Identifier(t.name), s.definition(create, t.name))
	var before nodeapi.TableSum
	if s.Summed {
		if before, err = checksum(ctx, s, t); err != nil {
			return err
		}
	}
	rows, err := s.writeRows(ctx, t)
	if err != nil {
		return fmt.Errorf("table %s: %w", t.name, err)
	}
	if s.Contents.Tables[t.name] = before; t.engine == "InnoDB" {
		return nil
	}
	// No other engine takes part in a snapshot.
	s.notes.add("table %s uses %s, so writes to it during the dump are not held apart", t.name, t.engine)
	if s.Summed {
		if after, err := checksum(ctx, s, t); err != nil || after != before {
			s.Contents.Tables[t.name] = nodeapi.TableSum{Rows: rows}
		}
	}
	return nil
}

func (s *Snapshot) writeView(ctx context.Context, t table) error {
	create, _, err := s.show(ctx, "VIEW", t.name)
	if len(t.columns) == 0 { // no server would load it, and it must not stand in the way of a backup
		s.notes.add("view %s uses something that is gone, or that this login cannot see, so it is written as a view of its own definition", t.name)
		create = fmt.Sprintf("CREATE VIEW %s AS SELECT %s AS broken_definition", Identifier(t.name), quote(s.definition(create, "")))
	}
	fmt.Fprintf(s.output, "\nCREATE OR REPLACE%s;\n", strings.TrimPrefix(s.definition(create, ""), "CREATE"))
	return err
}

func (s *Snapshot) writeProgram(ctx context.Context, p program) error {
	// Stored code is kept in its author's character set, and this asks for it in ours.
	if _, err := s.ExecContext(ctx, "SET character_set_results = utf8mb4"); err != nil {
		return err
	}
	create, row, err := s.show(ctx, p.kind, p.name)
	fmt.Fprintf(s.output, "\nSET sql_mode = %s, time_zone = %s;\nDELIMITER ;;;\n%s\n;;;\nDELIMITER ;\nSET sql_mode = '%s', time_zone = '+00:00';\n",
		quote(portableMode(row["sql_mode"])), quote(cmp.Or(row["time_zone"], "+00:00")), s.definition(create, ""), rowsMode)
	return err
}
