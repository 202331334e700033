package inspect

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/sqldump"
)

func (i inspector) tables(ctx context.Context) (tables []nodeapi.TableFacts, err error) {
	var t nodeapi.TableFacts
	err = i.each(`SELECT table_name, engine, IFNULL(table_rows, 0), update_time IS NOT NULL,
		IF(engine = 'MEMORY', table_rows * avg_row_length / max_data_length, 0)
		FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type NOT IN ('VIEW', 'SEQUENCE') ORDER BY table_name`,
		[]any{&t.Name, &t.Engine, &t.Rows, &t.Changed, &t.Fullness}, func() { tables = append(tables, t) })
	if err != nil {
		return nil, err
	}
	// InnoDB takes the first unique key that cannot be NULL for a missing primary key, and the server marks it so.
	var table, column, kind string
	keys, kinds := map[string]string{}, map[string]string{}
	err = i.each(`SELECT c.table_name, c.column_name, IF(c.extra LIKE '%auto_increment%', 'serial', c.data_type) FROM information_schema.columns c
		JOIN information_schema.statistics s ON s.table_schema = DATABASE() AND s.table_name = c.table_name AND s.column_name = c.column_name
		WHERE c.table_schema = DATABASE() AND c.column_key = 'PRI' AND s.seq_in_index = 1 AND NOT s.non_unique ORDER BY s.index_name = 'PRIMARY'`,
		[]any{&table, &column, &kind}, func() { keys[table], kinds[table] = column, kind })
	for n := range tables {
		t := &tables[n]
		if t.Key = keys[t.Name]; slices.Contains([]string{"char", "varchar", "binary", "varbinary", "uuid", "bigint"}, kinds[t.Name]) && ctx.Err() == nil {
			t.RandomKey = random(i.ends(t.Name, t.Key))
		}
	}
	return tables, err
}

// ends returns the lowest and the highest keys.
func (i inspector) ends(table, column string) (keys []string) {
	var key string
	for _, order := range []string{"ASC", "DESC"} {
		_ = i.each(fmt.Sprintf("SELECT %s FROM %s ORDER BY 1 %s LIMIT 5", sqldump.Identifier(column), sqldump.Identifier(table), order), []any{&key}, // it may have been dropped
			func() { keys = append(keys, key) })
	}
	return keys
}

var (
	randomUUID = regexp.MustCompile(`(?i)^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	tokenLike  = regexp.MustCompile(`^[\w+/=,-]{16,}$`)
)

// random judges a table by its lowest and highest keys. Keys that follow the time, such as a ULID, all start alike.
func random(keys []string) bool {
	if len(slices.Compact(slices.Sorted(slices.Values(keys)))) < 8 {
		return false
	}
	all := func(matches func(string) bool) bool {
		return !slices.ContainsFunc(keys, func(key string) bool { return !matches(key) })
	}
	low, high := keys[0], keys[len(keys)/2]
	least, lowErr := strconv.ParseFloat(low, 64)
	most, highErr := strconv.ParseFloat(high, 64)
	switch {
	case all(randomUUID.MatchString):
		return true
	case lowErr == nil && highErr == nil && len(high) <= 20:
		return most > 1<<50 && least < most/2
	}
	return all(func(key string) bool {
		isBinary := strings.ContainsFunc(key, func(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) })
		return len(key) == len(low) && len(key) >= 16 && (isBinary || tokenLike.MatchString(key))
	}) && max(low[0], high[0])-min(low[0], high[0]) > 4
}

func (i inspector) queues(ctx context.Context) (queues []string, err error) {
	var table, column, queue string
	var queries []string
	err = i.each(`SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND column_name IN ('queue', 'queue_name')`,
		[]any{&table, &column}, func() {
			queries = append(queries, fmt.Sprintf("SELECT DISTINCT q FROM (SELECT %s q FROM %s LIMIT 200000) rows_ WHERE q IS NOT NULL LIMIT 600", sqldump.Identifier(column), sqldump.Identifier(table)))
		})
	for _, query := range queries {
		err = errors.Join(err, ctx.Err(), i.each(query, []any{&queue}, func() { queues = append(queues, queue) }))
	}
	return queues, err
}
