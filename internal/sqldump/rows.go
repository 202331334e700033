package sqldump

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

var escaped = [256]byte{0: '0', '\n': 'n', '\r': 'r', 0x1a: 'Z', '\'': '\'', '\\': '\\'}

func appendText(to, value []byte) []byte {
	to, start := append(to, '\''), 0
	for i, c := range value {
		if escaped[c] != 0 {
			to, start = append(append(to, value[start:i]...), '\\', escaped[c]), i+1
		}
	}
	return append(append(to, value[start:]...), '\'')
}

func quote(text string) string { return string(appendText(nil, []byte(text))) }

func appendBytes(to, value []byte) []byte {
	return append(hex.AppendEncode(append(to, "X'"...), value), '\'')
}

func appendNumber(to, value []byte) []byte { return append(to, value...) }

// spelling returns what to select for a column, and how to write its values.
func (c column) spelling() (string, func(to, value []byte) []byte) {
	switch name := Identifier(c.name); {
	case c.kind == "bit":
		return name + " + 0", appendNumber
	case strings.HasSuffix(c.kind, "int") && !c.isBinary() || slices.Contains([]string{"float", "double", "decimal", "year"}, c.kind):
		return c.exact(), appendNumber
	case c.kind == "enum" || c.kind == "set":
		return "CONVERT(" + name + " USING utf8mb4)", appendText
	case c.isBinary() || c.charset != "" && !strings.HasPrefix(c.charset, "utf8"):
		return name, appendBytes
	default:
		return name, appendText
	}
}

func (s *Snapshot) writeRows(ctx context.Context, t table) (rows int64, err error) {
	const statementBytes = 1 << 20
	columns := t.stored()
	if t.kind == versionedKind {
		fmt.Fprintln(s.output, "/*M!101100 SET system_versioning_insert_history = 1 */;")
		for _, name := range t.periodColumns() {
			columns = append(columns, column{name: name})
		}
	}
	names, selected := make([]string, len(columns)), make([]string, len(columns))
	spell, values, targets := make([]func(to, value []byte) []byte, len(columns)), make([]sql.RawBytes, len(columns)), make([]any, len(columns))
	for i, c := range columns {
		names[i], targets[i] = Identifier(c.name), &values[i]
		selected[i], spell[i] = c.spelling()
	}
	opening := fmt.Sprintf("INSERT INTO %s (%s) VALUES\n(", Identifier(t.name), strings.Join(names, ","))
	var pending []byte
	flush := func() (err error) {
		if len(pending) > 0 {
			_, err = s.output.Write(append(pending, ";\n"...))
		}
		pending = pending[:0]
		return err
	}
	err = EachRow(ctx, s, "SELECT "+strings.Join(selected, ", ")+" FROM "+t.everyRow(), targets, func() error {
		if rows++; len(pending) == 0 {
			pending = append(pending, opening...)
		} else {
			pending = append(pending, ",\n("...)
		}
		for i, value := range values {
			if value == nil {
				pending = append(pending, "NULL,"...)
			} else {
				pending = append(spell[i](pending, value), ',')
			}
		}
		if pending[len(pending)-1] = ')'; len(pending) < statementBytes {
			return nil
		}
		return flush()
	})
	return rows, cmp.Or(err, flush())
}
