package sqldump

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

// form is how a column's values were written in the dump.
type form uint8

const (
	asText  form = 1 << iota // in the connection's character set
	asBytes                  // in hexadecimal, or marked _binary
	asNumber
	asOther // an expression, whose value only the server knows
)

// nullSum is what a NULL adds to its column's checksum.
const nullSum = 1

type columnTally struct {
	sum   uint64 // of each value's CRC-32
	forms form
}

// tally sums up the rows that a dump holds for one table, straight from its text. The server has no part in it, so
// it shows whatever the load drops, cuts or converts.
type tally struct {
	rows    int64
	names   []string // nil if the INSERTs list no columns
	columns []columnTally
	mixed   bool // the INSERTs differ in their columns
	// charset and zone are the session's at the first INSERT.
	charset, zone string
}

var unescaped = [256]byte{'0': 0, 'b': '\b', 'n': '\n', 'r': '\r', 't': '\t', 'Z': 0x1a}

// rowReader walks the values of one INSERT.
type rowReader struct {
	lexer
	scratch []byte
}

func (r *rowReader) skipSpace() {
	for len(r.rest) > 0 && r.rest[0] <= ' ' {
		r.rest = r.rest[1:]
	}
}

func (r *rowReader) eat(c byte) bool {
	r.skipSpace()
	found := len(r.rest) > 0 && r.rest[0] == c
	if found {
		r.rest = r.rest[1:]
	}
	return found
}

func (r *rowReader) quoted() []byte {
	length := r.span(1, "'")
	doubled := false
	for length < len(r.rest) && r.rest[length] == '\'' {
		length, doubled = r.span(length+1, "'"), true
	}
	text := r.rest[1:max(1, length-1)]
	if r.rest = r.rest[length:]; !doubled && (!r.escapes || bytes.IndexByte(text, '\\') < 0) {
		return text
	}
	r.scratch = r.scratch[:0]
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\'' {
			i++
		} else if c == '\\' && r.escapes && i+1 < len(text) && text[i+1] != '%' && text[i+1] != '_' {
			if i, c = i+1, text[i+1]; c == '0' || unescaped[c] != 0 {
				c = unescaped[c]
			}
		}
		r.scratch = append(r.scratch, c)
	}
	return r.scratch
}

func (r *rowReader) fromHex(digits []byte) ([]byte, form) {
	var err error
	if r.scratch, err = hex.AppendDecode(r.scratch[:0], digits); err != nil {
		return nil, asOther
	}
	return r.scratch, asBytes
}

// literal reads one value. NULL has no form.
func (r *rowReader) literal() (value []byte, written form) {
	if r.skipSpace(); len(r.rest) > 0 && r.rest[0] == '\'' {
		return r.quoted(), asText
	}
	length := 0
	for length < len(r.rest) && (inWord(r.rest[length]) || r.rest[length] == '-' || r.rest[length] == '.' || r.rest[length] == '+') {
		length++
	}
	word := r.rest[:length]
	switch r.rest = r.rest[length:]; {
	case length == 0:
	case bytes.HasPrefix(word, []byte("0x")):
		return r.fromHex(word[2:])
	case word[0] <= '9' && word[0] != '$':
		return word, asNumber
	case bytes.EqualFold(word, []byte("NULL")):
		return nil, 0
	case bytes.EqualFold(word, []byte("x")) && bytes.HasPrefix(r.rest, []byte("'")):
		return r.fromHex(r.quoted())
	case string(word) == "_binary":
		if value, written = r.literal(); written == asText || written == asBytes {
			return value, asBytes
		}
	}
	return nil, asOther
}

// skipExpression moves on to the end of the value, and reports whether there was more of it.
func (r *rowReader) skipExpression() (more bool) {
	for depth := 0; ; more = true {
		if r.skipSpace(); len(r.rest) == 0 || depth == 0 && (r.rest[0] == ',' || r.rest[0] == ')') {
			return more
		}
		if t := r.next(); t.is("(") {
			depth++
		} else if t.is(")") {
			depth--
		}
	}
}

// add counts the rows after VALUES. It reports whether the statement holds nothing else.
func (t *tally) add(names []string, values lexer) (plain bool) {
	if t.rows == 0 {
		t.names = names
	}
	t.mixed = t.mixed || !slices.Equal(names, t.names)
	r := rowReader{lexer: values}
	for more := true; more; more = r.eat(',') {
		if !r.eat('(') {
			return false
		}
		for i := 0; i == 0 || r.eat(','); i++ {
			if i == len(t.columns) {
				t.columns = append(t.columns, columnTally{})
			}
			value, written := r.literal()
			column := &t.columns[i]
			if written == 0 {
				column.sum += nullSum
			} else if column.sum += uint64(crc32.ChecksumIEEE(value)); len(value) > 0 || written == asOther {
				column.forms |= written
			}
			if r.skipExpression() {
				column.forms |= asOther
			}
		}
		if t.rows++; !r.eat(')') {
			return false
		}
	}
	return r.next().text == ""
}

// asInDump returns the SQL for a column's values as the dump had them, or "" if they cannot be told from the stored
// ones. Only a tool's dump spells numbers and dates as the server does.
func (t *tally) asInDump(c column, forms form, fromTool bool) string {
	name := Identifier(c.name)
	switch isString := strings.HasPrefix(c.kind, "var") || strings.HasSuffix(c.kind, "text") || strings.HasSuffix(c.kind, "blob"); {
	case c.generated || forms&asOther != 0 || !isString && !fromTool || c.zeroFilled:
	case slices.Contains([]string{"float", "double", "bit", "year"}, c.kind):
	case c.charset == "" && !c.isBinary() && forms&asBytes != 0:
	case c.charset == "" || forms == asBytes:
		return name
	case forms&asBytes == 0:
		return "CONVERT(" + name + " USING " + t.charset + ")"
	}
	return ""
}

// verify compares a loaded table with what the dump held.
func (t *tally) verify(ctx context.Context, conn *sql.Conn, loaded table, fromTool bool) error {
	columns := slices.DeleteFunc(slices.Clone(loaded.columns), func(c column) bool { return c.invisible })
	if t.names != nil {
		columns = make([]column, len(t.names))
		for i, name := range t.names {
			columns[i].generated = true // unless it is found: a versioned table's own columns are not listed
			if at := slices.IndexFunc(loaded.columns, func(c column) bool { return strings.EqualFold(c.name, name) }); at >= 0 {
				columns[i] = loaded.columns[at]
			}
		}
	}
	sums, labels, want := []string{"COUNT(*)"}, []string{"the number of rows"}, []uint64{uint64(t.rows)}
	for i, c := range columns {
		if t.mixed || len(columns) != len(t.columns) {
			break
		}
		if value := t.asInDump(c, t.columns[i].forms, fromTool); value != "" {
			sums = append(sums, fmt.Sprintf("IFNULL(SUM(IFNULL(CRC32(%s), %d)), 0)", value, nullSum))
			labels, want = append(labels, "the checksum of column "+c.name), append(want, t.columns[i].sum)
		}
	}
	got, targets := make([]uint64, len(want)), make([]any, len(want))
	for i := range got {
		targets[i] = &got[i]
	}
	query := fmt.Sprintf("SET STATEMENT time_zone = %s FOR SELECT %s FROM %s", quote(t.zone), strings.Join(sums, ", "), loaded.everyRow())
	err := conn.QueryRowContext(ctx, query).Scan(targets...)
	for i := range want {
		if err == nil && got[i] != want[i] {
			err = fmt.Errorf("%s is %d in the dump and %d once loaded, so data would be altered; check the dump's character set and the column's type", labels[i], want[i], got[i])
		}
	}
	if err != nil {
		return fmt.Errorf("table %s: %w", loaded.name, err)
	}
	return nil
}
