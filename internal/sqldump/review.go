package sqldump

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

func listed(names []string) string {
	const shown = 40
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// review notes what will hurt once the loaded tables are under Galera and load.
func review(ctx context.Context, db *sql.DB, tables []table, noted *notes) error {
	var name string
	keyed := map[string]bool{}
	err := EachRow(ctx, db, "SELECT table_name FROM information_schema.statistics WHERE table_schema = DATABASE() AND index_name = 'PRIMARY'", []any{&name}, func() error {
		keyed[name] = true
		return nil
	})
	var keyless, shortUUIDs []string
	collations := map[string][]string{}
	for _, t := range tables {
		if collations[t.collation] = append(collations[t.collation], t.name); !keyed[t.name] {
			keyless = append(keyless, t.name)
		}
		for _, c := range t.columns {
			if c.kind == "char" && c.width == 32 {
				shortUUIDs = append(shortUUIDs, t.name+"."+c.name)
			}
		}
	}
	if len(keyless) > 0 {
		noted.add("these tables have no primary key, so each changed row makes every other node scan them; add one: %s", listed(keyless))
	}
	if len(shortUUIDs) > 0 && slices.ContainsFunc(tables, func(t table) bool { return t.name == "django_migrations" }) {
		noted.add("on this MariaDB, Django 5 writes a UUID with hyphens, which does not fit these columns; convert them to the uuid type first: %s", listed(shortUUIDs))
	}
	for _, collation := range slices.Sorted(maps.Keys(collations)) {
		switch users := listed(collations[collation]); {
		case strings.Contains(collation, "_0900_"):
			noted.add("MySQL's collation %s is kept, and MariaDB maps it to its own newer Unicode order: %s", collation, users)
		case !strings.HasPrefix(collation, "utf8mb4_") && collation != "binary":
			noted.add("collation %s is kept, and cannot hold emoji: %s", collation, users)
		case 2*len(collations[collation]) <= len(tables): // what most tables have is not the odd one
			noted.add("collation %s is kept; comparing its text with another collation's can fail: %s", collation, users)
		}
	}
	programs, programsErr := listPrograms(ctx, db)
	for _, p := range programs {
		if p.kind == "EVENT" {
			noted.add("event %s is kept but will not run, because the fleet's event scheduler is off; make it a cron job", p.name)
		}
	}
	return errors.Join(err, programsErr)
}
