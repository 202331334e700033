package sqldump

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// token is a word, a quoted thing or a sign. Rewriting tokens, never text, is what keeps values untouched.
type token struct {
	gap  string // the spaces and comments before it
	text string
}

func (t token) is(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(t.text, word) })
}

// name is the identifier that the token stands for.
func (t token) name() string {
	if len(t.text) < 2 || t.text[0] != '`' && t.text[0] != '"' {
		return t.text
	}
	quote := t.text[:1]
	return strings.ReplaceAll(t.text[1:len(t.text)-1], quote+quote, quote)
}

// Identifier quotes a name.
func Identifier(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

type lexer struct {
	rest    []byte
	escapes bool
	unwrap  bool // read what MariaDB would run of /*! comments as code
	wrapped bool
}

func inWord(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func (l *lexer) take(length int) string {
	taken := l.rest[:length]
	l.rest = l.rest[length:]
	return string(taken)
}

// span returns the length of a quote or comment with an opening of the given length.
func (l *lexer) span(opening int, closer string) int {
	if length := closedAfter(l.rest[opening:], closer, l.escapes); length >= 0 {
		return opening + length
	}
	return len(l.rest)
}

// next returns a token with no text at the end.
func (l *lexer) next() (t token) {
	var gap strings.Builder
	for len(l.rest) > 0 && t.text == "" {
		switch c := l.rest[0]; {
		case c <= ' ':
			gap.WriteString(l.take(1))
		case startsLineComment(l.rest):
			gap.WriteString(l.take(l.span(1, "\n")))
		case c == '/' && l.unwrap && codeMarker(l.rest) > 0:
			l.rest, l.wrapped = l.rest[codeMarker(l.rest):], true
			gap.WriteByte(' ')
		case l.wrapped && bytes.HasPrefix(l.rest, []byte("*/")):
			l.rest, l.wrapped = l.rest[2:], false
			gap.WriteByte(' ')
		case bytes.HasPrefix(l.rest, []byte("/*")):
			gap.WriteString(l.take(l.span(2, "*/")))
		case c == '\'' || c == '"' || c == '`':
			length := l.span(1, string(c))
			for length < len(l.rest) && l.rest[length] == c {
				length = l.span(length+1, string(c))
			}
			t.text = l.take(length)
		default:
			length := 1
			for inWord(c) && length < len(l.rest) && inWord(l.rest[length]) {
				length++
			}
			t.text = l.take(length)
		}
	}
	t.gap = gap.String()
	return t
}

type tokens []token

func (l *lexer) all() (all tokens) {
	for t := l.next(); t.text != ""; t = l.next() {
		all = append(all, t)
	}
	return all
}

func (ts tokens) String() string {
	var text strings.Builder
	for _, t := range ts {
		text.WriteString(t.gap)
		text.WriteString(t.text)
	}
	return text.String()
}

// at is safe past either end.
func (ts tokens) at(i int) token {
	if i < 0 || i >= len(ts) {
		return token{}
	}
	return ts[i]
}

func (ts tokens) startsWith(words ...string) bool {
	return len(ts) >= len(words) && slices.EqualFunc(ts[:len(words)], words, func(t token, word string) bool { return t.is(word) })
}

// index returns where a run of words starts, or -1.
func (ts tokens) index(words ...string) int {
	for i := range ts {
		if ts[i:].startsWith(words...) {
			return i
		}
	}
	return -1
}

func (ts tokens) has(words ...string) bool { return ts.index(words...) >= 0 }

// without removes the first run of these words, and the given number of tokens after it.
func (ts tokens) without(more int, words ...string) tokens {
	if at := ts.index(words...); at >= 0 {
		return slices.Concat(ts[:at], ts[min(len(ts), at+len(words)+more):])
	}
	return ts
}

// closing returns the index of the bracket that matches the one at open, or the length if there is none.
func (ts tokens) closing(open int) int {
	for i, depth := open, 0; i < len(ts); i++ {
		if ts[i].is("(") {
			depth++
		} else if ts[i].is(")") {
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return len(ts)
}

// editDefinitions rewrites each column, key and constraint of a CREATE TABLE. An empty result removes it.
func (ts tokens) editDefinitions(edit func(tokens) tokens) tokens {
	open := ts.index("(")
	if open < 0 || ts.closing(open) == len(ts) {
		return ts
	}
	end, edited := ts.closing(open), slices.Clone(ts[:open+1])
	for start, i := open+1, open+1; i <= end; i++ {
		if ts[i].is("(") {
			i = ts.closing(i)
		} else if i == end || ts[i].is(",") {
			if definition := edit(slices.Clone(ts[start:i])); len(definition) > 0 {
				if len(edited) > open+1 {
					edited = append(edited, token{text: ","})
				}
				edited = append(edited, definition...)
			}
			start = i + 1
		}
	}
	return append(edited, ts[end:]...)
}

// Shape is a query with a question mark in place of each value and each list of values, and without its comments.
func Shape(query string) string {
	var shape strings.Builder
	for _, t := range (&lexer{rest: []byte(query), escapes: true}).all() {
		if t.gap != "" {
			shape.WriteByte(' ')
		}
		if first := t.text[0]; first == '\'' || first == '"' || first >= '0' && first <= '9' {
			t.text = "?"
		}
		shape.WriteString(t.text)
	}
	return valueList.ReplaceAllString(strings.TrimSpace(shape.String()), "?")
}

var valueList = regexp.MustCompile(`\?( ?, ?\?)+`)
