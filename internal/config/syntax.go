package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// openQuote matches a line on which a quoted value starts and does not end.
var openQuote = regexp.MustCompile(`(?m)^[ -]*(\w+: +)?("([^"\\\n]|\\.)*|'([^'\n]|'')*)$`)

// syntaxProblem adds a remedy to the parser's words, which often point well past the slip.
func syntaxProblem(file string, data []byte, err error) *Problem {
	line, cause := 1, err.Error()
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
		line, cause = max(1, syntax.Mark.Line), syntax.Message
		if began := syntax.ContextMark.Line; began > 0 && began < line {
			cause += fmt.Sprintf(" %s that begins on line %d", syntax.ContextMsg, began)
		}
	}
	return &Problem{File: file, Line: line, Message: fmt.Sprintf("not valid YAML (%s); %s", cause, syntaxRemedy(data, line, cause))}
}

func syntaxRemedy(data []byte, line int, cause string) string {
	lineAt := func(offset int) int { return bytes.Count(data[:offset], []byte("\n")) + 1 }
	switch quote, space := openQuote.FindIndex(data), bytes.IndexRune(data, '\u00a0'); {
	case !utf8.Valid(data) && strings.Contains(cause, "UTF"):
		return "save it as UTF-8"
	case space >= 0:
		return fmt.Sprintf("line %d has a no-break space, as text pasted from a web page may, so retype its spaces", lineAt(space))
	case strings.Contains(cause, "tab character"):
		return "indent with spaces"
	case strings.Contains(cause, "expected ','"):
		return "close the bracket, put a comma between its items, and quote any that holds a colon or a bracket"
	case quote != nil && lineAt(quote[0]) <= line:
		return fmt.Sprintf("close the quote that opens on line %d, unless it is meant to span lines", lineAt(quote[0]))
	}
	return "indent with spaces, line up the keys of a section, put a space before a #, and quote values that hold a colon or start with *"
}
