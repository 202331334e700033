package sqldump

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// notes collects what the user should know, each thing once.
type notes []string

func (n *notes) add(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(*n, text) {
		*n = append(*n, text)
	}
}

// withoutDefiner makes whoever loads a view, trigger, routine or event its owner. The old owner does not exist there.
func withoutDefiner(ts tokens) tokens {
	const furthest = 8 // CREATE OR REPLACE ALGORITHM = MERGE DEFINER =
	at := ts[:min(len(ts), furthest)].index("DEFINER", "=")
	if at < 0 || ts[:at].has("TABLE") {
		return ts
	}
	end := at + 3
	if ts.at(end).is("@", "(") {
		for end += 2; end < len(ts) && ts[end].gap == ""; end++ { // a host such as 10.0.0.1 is several tokens
		}
	}
	return slices.Concat(ts[:at], ts[min(end, len(ts)):])
}

// unqualified drops a database's name from before its own tables, sequences and routines, so that the statement
// works in a database of any name. Where the statement also has a table of that name, name.x may be its column.
func unqualified(ts tokens, database string) (kept tokens) {
	names := func(i int) bool {
		return ts[i].name() == database && !ts[i].is("NEW", "OLD") && !ts.at(i-1).is(".", "@")
	}
	alsoTable := false
	for i := range ts {
		bareAlias := ts.at(i-1).is(")") || ts.at(i-2).is("FROM", "JOIN", "UPDATE", "(", ",", ".") // as in FROM shops shop
		alsoTable = alsoTable || names(i) && !ts.at(i+1).is(".") && (bareAlias || ts.at(i-1).is("FROM", "JOIN", "UPDATE", "INTO", "AS", "(", ","))
	}
	for i := 0; i < len(ts); i++ {
		t := ts[i]
		if names(i) && ts.at(i+1).is(".") && i+2 < len(ts) && (!alsoTable || ts.at(i+3).is(".", "(") || introducesTable(ts[:i])) {
			i, t.text = i+2, ts[i+2].text
		}
		kept = append(kept, t)
	}
	return kept
}

// introducesTable reports whether a table or a sequence comes next. A view's joins are printed in parentheses.
func introducesTable(before tokens) bool {
	last := len(before) - 1
	for before.at(last).is("(") {
		last--
	}
	return before.at(last).is("FROM", "JOIN", "UPDATE", "INTO", "NEXTVAL")
}

// forMariaDB rewrites what MySQL 8 allows in a table and MariaDB does not.
func forMariaDB(create tokens, table string, noted *notes) tokens {
	return create.editDefinitions(func(definition tokens) tokens {
		if generated := definition.index("GENERATED", "ALWAYS", "AS", "("); generated >= 0 {
			end := definition.closing(generated + 3)
			if rest := definition[end:]; rest.at(2).is("NOT") && rest.at(3).is("NULL") {
				noted.add("generated column %s.%s loses its NOT NULL, which MariaDB does not have for such columns", table, definition[0].name())
				return slices.Concat(definition[:end], rest.without(0, "NOT", "NULL"))
			}
		}
		if definition.at(0).is("KEY", "INDEX") && (definition.has("(", "(") || definition.has(",", "(")) {
			noted.add("index %s of %s is left out, because MariaDB cannot index an expression; index a generated column instead", definition.at(1).name(), table)
			return nil
		}
		if definition.at(0).is("FULLTEXT") && definition.has("WITH", "PARSER") {
			noted.add("a full-text index of %s loses its parser, which MariaDB does not have; check your searches", table)
			return definition.without(1, "WITH", "PARSER")
		}
		return definition
	})
}

var (
	recentCollation = regexp.MustCompile(`^(utf8mb4|utf8mb3|ucs2|utf16|utf32)_\w*(0900|uca1400)_\w+$`)
	largeType       = regexp.MustCompile(`(?i)(text|blob|geometry|point|polygon|linestring)$`)
	typeInMySQL     = map[string]string{"uuid": "char(36)", "inet4": "varchar(15)", "inet6": "varchar(45)"}
)

// olderCollation is the nearest that both MySQL 5.7 and MariaDB 10 have. It is empty for one that needs no change.
func olderCollation(name string) string {
	match := recentCollation.FindStringSubmatch(name)
	switch {
	case match == nil:
		return ""
	case strings.HasSuffix(name, "_ci"):
		return match[1] + "_unicode_520_ci"
	}
	return match[1] + "_bin"
}

// portableCollations gives each server its own name for a collation: each ignores the other's kind of comment.
func portableCollations(ts tokens, noted *notes) tokens {
	for i, t := range ts {
		older := olderCollation(t.text)
		if older == "" {
			continue
		}
		inMySQL := older
		if accents, isMain := strings.CutPrefix(t.text, "utf8mb4_uca1400_a"); isMain && accents != "i_cs" {
			inMySQL = "utf8mb4_0900_a" + accents
		} else if strings.Contains(t.text, "_0900_") {
			inMySQL = t.text
		}
		ts[i].text = fmt.Sprintf("/*!80000 %s */ /*M! %s */", inMySQL, older)
		noted.add("collation %s is written as %s for MySQL 8, and as %s for MariaDB", t.text, inMySQL, older)
	}
	return ts
}

// portableTable rewrites what MariaDB allows in a table and MySQL 8 does not.
func portableTable(create tokens, table string, noted *notes) tokens {
	if create.has("SYSTEM", "VERSIONING") || create.has("PERIOD", "FOR") {
		noted.add("table %s has periods or system versioning, which MySQL cannot load", table)
	}
	if at := create.index("ENGINE", "=", "Aria"); at >= 0 {
		create[at+2].text = "InnoDB"
		create = create.without(1, "PAGE_CHECKSUM", "=").without(1, "TRANSACTIONAL", "=").without(0, "ROW_FORMAT", "=", "PAGE")
	}
	return create.editDefinitions(func(definition tokens) tokens {
		kind := definition.at(1).text
		switch {
		case definition.startsWith("CONSTRAINT") && strings.HasPrefix(kind, "`CONSTRAINT_") && len(definition) > 2: // MySQL wants such names unique across tables
			return definition[2:]
		case definition.startsWith("UNIQUE") && definition.has("USING", "HASH"):
			noted.add("table %s has a unique key on long text, which MySQL cannot load", table)
		case typeInMySQL[kind] != "":
			definition[1].text = typeInMySQL[kind]
			noted.add("%s columns are written as %s", kind, typeInMySQL[kind])
		}
		at := definition.index("DEFAULT") + 1
		value := definition.at(at)
		switch isClock := value.is("current_timestamp") && (kind == "timestamp" || kind == "datetime"); {
		case at == 0 || value.is("NULL", "(", "") || isClock:
		case definition.at(at+1).is("(") && definition.closing(at+1) < len(definition): // MySQL wants any other expression in brackets
			definition[at].text = "(" + value.text
			definition[definition.closing(at+1)].text = "))"
		case largeType.MatchString(kind):
			for definition[at].text = "(" + value.text; at+1 < len(definition) && definition[at+1].gap == ""; at++ {
			}
			definition[at].text += ")"
		}
		return definition
	})
}

// portableMode drops the modes that MySQL 8 refuses. None of them bears on stored code.
func portableMode(mode string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(mode, ","), func(name string) bool {
		return name == "NO_AUTO_CREATE_USER" || name == "NO_FIELD_OPTIONS" || name == "NO_KEY_OPTIONS" || name == "NO_TABLE_OPTIONS"
	}), ",")
}
